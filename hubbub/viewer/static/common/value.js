// Any JSON value, laid out for reading. Long ones open a part at a time.

import { h } from "./dom.js";
import { inline, number } from "./format.js";

const ITEMS = 16;
const LETTERS = 900;

export function text(string, most = LETTERS) {
  if (string.length <= most * 1.2) return h("span.text", string);
  const node = h("span.text", `${string.slice(0, most)}… `);
  const onclick = (event) => {
    event.stopPropagation();
    node.textContent = string;
  };
  node.append(h("button.more", { onclick }, `show all ${number(string.length)} characters`));
  return node;
}

function isScalar(item) {
  return item === null || typeof item !== "object";
}

function isBrief(item, most = 64) {
  const items = Object.values(item);
  return items.length <= ITEMS && items.every(isScalar) && inline(item).length <= most;
}

// A flat value of up to `most` characters runs on in one line.
export function value(item, most) {
  if (typeof item === "string") return item ? text(item) : h("span.faint", '""');
  if (isScalar(item)) return h(item === null ? "span.faint" : "span.scalar", String(item));
  const entries = Object.entries(item);
  const isList = Array.isArray(item);
  if (!entries.length) return h("span.faint", isList ? "[]" : "{}");
  if (isBrief(item, most)) {
    if (isList)
      return h(
        "span.list",
        item.map((it) => h("span", value(it))),
      );
    return h(
      "span.pairs",
      entries.map(([key, it]) => h("span", h("span.key", key), " ", value(it))),
    );
  }
  const node = h("dl.tree");
  const more = h("button.more");
  let shown = 0;
  const extend = (count) => {
    for (const [key, it] of entries.slice(shown, (shown += count))) {
      node.append(
        h(
          "div",
          { class: !isScalar(it) && !isBrief(it) && !isList && "deep" },
          h("dt.key", key),
          h("dd", value(it)),
        ),
      );
    }
    more.textContent = `${number(entries.length - shown)} more`;
    if (shown < entries.length) node.append(more);
    else more.remove();
  };
  more.addEventListener("click", (event) => {
    event.stopPropagation();
    extend(200);
  });
  extend(ITEMS);
  return node;
}
