// The keys that work on every page, and the list of them.

import { h } from "./dom.js";
import { toggleTheme } from "./theme.js";

const HELP = [
  ["← →", "previous and next tick; ten with Shift"],
  ["Home End", "first and last tick"],
  ["Space", "play or pause"],
  ["j k", "next and previous row"],
  ["Enter", "open the row"],
  ["Esc", "close the details"],
  ["1 2 3 4", "transcript, rulings, spans, cost"],
  ["/", "search"],
  ["t", "light or dark"],
  ["?", "this list"],
];

export const help = h(
  "dialog",
  { "aria-label": "Keys", onclick: () => help.close() },
  h("h3", "Keys"),
  h(
    "dl.facts",
    HELP.map(([keys, what]) => [
      h(
        "dt",
        keys.split(" ").map((key) => h("kbd", key)),
      ),
      h("dd", what),
    ]),
  ),
);

function stepRows(by) {
  const rows = [...document.querySelectorAll("main .opens")];
  const at = rows.indexOf(document.activeElement);
  const start =
    document.querySelector("main .chosen .opens") ?? document.querySelector("main .current .opens");
  (at < 0 ? (start ?? rows[0]) : rows[at + by])?.focus();
}

const EVERYWHERE = {
  j: () => stepRows(1),
  k: () => stepRows(-1),
  t: toggleTheme,
  "/": () => document.querySelector(".search")?.focus(),
  "?": () => help.showModal(),
};

export function listenToKeys(pageKeys) {
  addEventListener("keydown", (event) => {
    const { target, key } = event;
    if (event.ctrlKey || event.metaKey || event.altKey || help.open) return;
    if (target.matches("input:not([type=range]), select")) {
      if (key === "Escape") target.blur();
      return;
    }
    if (key === " " && target.matches("button, summary")) return;
    const action = pageKeys()?.[key] ?? EVERYWHERE[key];
    if (action) {
      event.preventDefault();
      action(event);
    }
  });
}
