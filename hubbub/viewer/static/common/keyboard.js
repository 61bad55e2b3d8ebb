// The keys that work on every page, and the list of them.

import { h } from "./dom.js";
import { toggleTheme } from "./theme.js";

const HELP = [
  ["← →", "previous and next tick; ten with Shift"],
  ["Home End", "first and last tick; in a turn, its top and bottom"],
  ["Space", "play or pause; in a turn, scroll"],
  ["j k", "next and previous row"],
  ["Enter", "open the row, and go to its details"],
  ["Esc", "close the details, and go back to the row"],
  ["1 2 3 4", "transcript, rulings, spans, cost"],
  ["w s", "the world, and surveys and scores"],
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

// Where the focus was before the details took it.
let opener = null;

function openSide() {
  return document.querySelector(".side.open");
}

function chosenRow() {
  const row = document.querySelector("main .chosen .opens");
  return opener?.isConnected && (opener.matches(".opens") || !row) ? opener : row;
}

// Call this before a step is shown, and what it gives back once the details are open or closed.
export function leadFocus(opens) {
  const active = document.activeElement;
  const wasInside = Boolean(openSide()?.contains(active));
  if (opens && !wasInside) opener = active === document.body ? null : active;
  const row = wasInside && chosenRow();
  return () => {
    if (opens) openSide()?.focus({ preventScroll: true });
    else if (row && !openSide()) row.focus({ preventScroll: true });
  };
}

function stepRows(by) {
  const rows = [...document.querySelectorAll("main .opens")];
  const isReading = openSide()?.contains(document.activeElement);
  const at = rows.indexOf(isReading ? chosenRow() : document.activeElement);
  const start =
    document.querySelector("main .chosen .opens") ?? document.querySelector("main .current .opens");
  (at < 0 ? (start ?? rows[0]) : rows[at + by])?.focus();
}

const SCROLLING = [" ", "Home", "End"];

const EVERYWHERE = {
  j: () => stepRows(1),
  k: () => stepRows(-1),
  t: toggleTheme,
  "/": () => document.querySelector("main :not([hidden]) > .search:not([list])")?.focus(),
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
    // With details open, these scroll them, unless the reader has gone to the timeline.
    const side = target.closest(".side") ?? (!target.closest(".scrubber") && openSide());
    if (side && SCROLLING.includes(key)) {
      if (!side.contains(target)) side.focus({ preventScroll: true });
      return;
    }
    const action = pageKeys()?.[key] ?? EVERYWHERE[key];
    if (action) {
      event.preventDefault();
      action(event);
    }
  });
}
