// One entry of the transcript.

import { h } from "../common/dom.js";
import { pill, who } from "../common/parts.js";
import { plain, VERBS } from "../common/search.js";
import { go, goes } from "../common/state.js";
import { value } from "../common/value.js";

const AROUND = 110;

export const ENDINGS = { silence: "ended in silence", failure: "ended by a failure" };

export function sentBy(id) {
  const [, tick, agent] = /^(\d+):(.*):\d+$/s.exec(id) ?? [];
  return { tick, agent, message: id };
}

export function address(message) {
  const to = message.topic
    ? h("bdi.topic", `#${message.topic}`)
    : h("span.to", h("bdi", message.receiver));
  const tone = { error: "bad", revise: "warn" }[message.kind];
  return [
    h("span.faint", "→"),
    to,
    tone ? pill(message.kind, tone) : h("span.faint", message.kind),
  ];
}

export function inReplyTo(id) {
  return id && h("a.aside", goes(sentBy(id)), "in reply to ", h("bdi", sentBy(id).agent));
}

function excerpt(part, q) {
  const line = part.trim().split(/\s+/).join(" ");
  const at = Math.max(0, line.toLowerCase().indexOf(plain(q)));
  const [start, end] = [Math.max(0, at - AROUND), at + q.length + AROUND];
  return `${start ? "…" : ""}${line.slice(start, end)}${end < line.length ? "…" : ""}`;
}

function action(row) {
  const [verb, tone] = VERBS[row.type] ?? [];
  if (row.type === "message") return !row.spoken && address(row);
  if (row.type === "prompt") return h("span.faint", "in its turn");
  if (row.type !== "meeting") return tone ? pill(verb, tone) : h("span.faint", verb);
  const others = row.shortened ? row.value : row.value.map(who);
  return [h("span.faint", verb), others, ENDINGS[row.ended] && pill(ENDINGS[row.ended])];
}

function body(row, q) {
  if (!("value" in row) || row.type === "meeting") return null;
  if (row.type !== "prompt") {
    const rest = row.shortened && h("span.faint", " … open the turn for the rest");
    return h("div.body", value(row.value, 200), rest);
  }
  const parts = Object.entries(row.value).map(([name, part]) =>
    h("div", h("dt.key", name), h("dd", h("span.text", excerpt(part, q)))),
  );
  return h("div.body", h("dl.tree", parts));
}

export function entry(row, q) {
  if (row.type === "gap") return h("p.notice", row.value);
  const place = { tick: row.tick, agent: row.agent, message: row.id ?? null };
  const onclick = () => getSelection().isCollapsed && go(place);
  const node = h(
    "article.entry",
    { class: row.type, "data-agent": row.agent, onclick },
    h(
      "header",
      h("a.opens", goes(place), who(row.agent)),
      action(row),
      row.rejected && pill("rejected"),
      inReplyTo(row.reply_to),
    ),
    body(row, q),
  );
  node.classList.toggle("spoken", Boolean(row.spoken));
  return node;
}
