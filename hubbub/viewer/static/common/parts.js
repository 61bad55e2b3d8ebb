// Small pieces that every page uses.

import { fill, h, icon } from "./dom.js";
import { compact, costOf, number, usd } from "./format.js";
import { go, state } from "./state.js";

const COLOURS = 10;
let places = new Map();

export const VALIDITY = {
  offline: "answers that no model gave",
  repaired: "answers asked for again after an invalid one",
  trimmed: "contexts cut to fit",
  degraded: "answers from a fallback model",
  dropped: "messages that were never delivered",
  grouped: "answers that rows of a crowd took from one ask for their group",
  unanswered: "asks that ended without an answer",
  interpreted: "replies that were read although they were not in the form asked for",
};

export function colour(index) {
  return `var(--c${index % COLOURS})`;
}

export function setNames(names) {
  places = new Map(names.map((name, index) => [name, index]));
}

export function colourOf(name) {
  if (name === "arbiter") return "var(--ink)";
  const hash = () => [...name].reduce((sum, it) => (sum * 31 + it.codePointAt(0)) % 9973, 0);
  return colour(places.get(name) ?? hash());
}

export function who(name) {
  const style = { "--dot": colourOf(name) };
  return h("span.who", { style, class: name === "arbiter" && "arbiter" }, h("bdi", name));
}

const TONES = new Map([
  ...["finished", "ok", "completed", "verified"].map((word) => [word, "good"]),
  ...["running", "processing"].map((word) => [word, "live"]),
  ...["failed", "error", "failure"].map((word) => [word, "bad"]),
  ...["idle", "pending"].map((word) => [word, "plain"]),
]);

export function pill(word, tone = TONES.get(word) ?? "warn") {
  return h("span.pill", { class: tone }, word.replaceAll("_", " "));
}

// A number that may be rounded. Its title, or a click, gives all of its digits.
export function figure(value, rounded = number(value)) {
  const exact = String(value);
  if (value == null || Number(rounded.replaceAll(",", "").replace("−", "-")) === Number(value)) {
    return rounded;
  }
  const onclick = (event) => {
    event.stopPropagation();
    node.textContent = node.textContent === rounded ? exact : rounded;
  };
  const node = h("span.rounded", { title: exact, onclick }, rounded);
  return node;
}

export function tool(label, path, onclick, title = label) {
  return h("button.tool", { "aria-label": label, title, onclick }, icon(path));
}

export function stat(label, reading, { tone, title } = {}) {
  return h("div.stat", { class: tone, title }, h("dt", label), h("dd", reading));
}

export function usageStats(usage, validity) {
  const counted = Object.entries(validity).filter(([, count]) => count);
  const tokens = (count) => figure(count, compact(count));
  const { ladder } = usage;
  return [
    stat("model calls", number(usage.calls)),
    usage.calls > 0 &&
      stat("tokens in / out", [tokens(usage.input_tokens), " / ", tokens(usage.output_tokens)]),
    stat("cost", costOf(usage)),
    ladder && stat("went up the ladder", `${number(ladder.went_up)} of ${number(ladder.asks)}`),
    ladder?.saved_usd != null &&
      stat(ladder.saved_usd < 0 ? "lost by it" : "saved by it", usd(Math.abs(ladder.saved_usd)), {
        title: "Against asking each ladder's last model alone",
      }),
    usage.unconfirmed_usd > 0 && stat("unconfirmed", usd(usage.unconfirmed_usd), { tone: "warn" }),
    counted.map(([name, count]) =>
      stat(name, number(count), { tone: "warn", title: VALIDITY[name] }),
    ),
  ];
}

export function section(title, ...children) {
  return h("section.part", h("h3", title), children);
}

export function empty(message) {
  return h("p.empty", message);
}

export function problem(error, status) {
  const lines = error.message.trim().split("\n");
  const gist = lines.at(lines[0].startsWith("Traceback") ? -1 : 0);
  return h(
    "div.notice",
    { class: status === "failed" && "bad" },
    h("strong", gist),
    " ",
    error.fix,
    lines.length > 1 &&
      h("details", h("summary", "All of the error"), h("pre.trace", error.message)),
  );
}

export function closer(changes) {
  return tool("Close", "M4 4l8 8M12 4l-8 8", () => go(changes), "Close (Esc)");
}

export function sideFault(closing) {
  return (error) => [h("header", closer(closing)), empty(error.message)];
}

// Scrolls the details to what was asked for, once for each `place`.
export function revealChosen(side, place) {
  if (side.dataset.place === place) return;
  side.dataset.place = place;
  side.scrollTop = 0;
  side.querySelector(".chosen")?.scrollIntoView({ block: "nearest" });
}

// A column is [heading, function of a row, class].
export function table(columns, rows, attributes = () => ({})) {
  const heading = ([name, , kind]) => h("th", { scope: "col", class: kind }, name);
  const line = (row) =>
    h(
      "tr",
      attributes(row),
      columns.map(([, cell, kind]) => h("td", { class: kind }, [cell(row)])),
    );
  return h(
    "div.scrolls",
    h("table", h("thead", h("tr", columns.map(heading))), h("tbody", rows.map(line))),
  );
}

export function pager(total, offset, limit, turn) {
  if (total <= limit && !offset) return null;
  const step = (label, to, disabled) =>
    h("button.plain", { disabled, "data-key": label, onclick: () => turn(to) }, label);
  return h(
    "nav.pager",
    { "aria-label": "Pages" },
    `${number(Math.min(total, offset + 1))}–${number(Math.min(total, offset + limit))} of ${number(total)}`,
    step("Previous", Math.max(0, offset - limit), !offset),
    step("Next", offset + limit, offset + limit >= total),
  );
}

export function wholeNumber(given) {
  return /^\d{1,15}$/.test(given) ? Number(given) : null;
}

// A box that keeps its text in the state. `sync` follows Back and Forward.
export function search(placeholder, key = "q") {
  let timer = null;
  const node = h("input.search", { type: "search", placeholder, "aria-label": placeholder });
  node.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(() => {
      timer = null;
      if (node.isConnected) go({ [key]: node.value, offset: null }, { replace: true });
    }, 150);
  });
  const sync = () => {
    if (timer === null) node.value = state()[key] ?? "";
  };
  return { node, sync };
}

// Buttons of which one is chosen. A choice is [value, label].
export function choices(label, options, chosen, choose) {
  const button = ([key, name]) =>
    h(
      "button",
      { "aria-pressed": key === chosen, "data-key": `${label}:${key}`, onclick: () => choose(key) },
      name,
    );
  return h("div.choices", { role: "group", "aria-label": label }, options.map(button));
}

export function facts(pairs) {
  const known = pairs.filter(([, item]) => item != null && item !== false);
  return fill(
    h("dl.facts"),
    known.map(([name, item]) => [h("dt", name), h("dd", [item])]),
  );
}

export function batchStats({ usage, validity, failures }) {
  return [
    usageStats(usage, validity),
    failures > 0 && stat("failed steps", number(failures), { tone: "bad" }),
  ];
}
