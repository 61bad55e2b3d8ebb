// Searches a saved page's rows as the server's `paging.py` and `episode/search.py` do.

import { inline } from "./format.js";

// How each type of entry is worded, and the tone of its label if it has one.
export const VERBS = {
  view: ["shows everyone"],
  decision: ["decides"],
  record: ["records"],
  meeting: ["meets"],
  rejection: ["rejected", "warn"],
  failure: ["failed", "bad"],
  spawn: ["spawned", "good"],
  removal: ["removed", "plain"],
  stop: ["stop", "plain"],
};

export function plain(text) {
  return text.toLowerCase().trim().split(/\s+/).join(" ");
}

function spaced(text) {
  return plain(text.replaceAll("_", " "));
}

// Whether any cell of a table's row holds the text.
export function mentions(value, q) {
  if (value === null) return false;
  if (typeof value !== "object") return spaced(String(value)).includes(spaced(q));
  return Object.values(value).some((item) => mentions(item, q));
}

function fits(pattern, name) {
  const [first, ...parts] = pattern.split("*");
  if (!parts.length) return name === first;
  const last = parts.pop();
  let at = name.startsWith(first) ? first.length : Infinity;
  for (const part of parts) {
    const found = at <= name.length ? name.indexOf(part, at) : -1;
    at = found < 0 ? Infinity : found + part.length;
  }
  return at + last.length <= name.length && name.endsWith(last);
}

function isAmong(given = "", name) {
  if (!given.trim()) return true;
  const patterns = [given, ...given.split(",")].map((it) => it.trim().toLowerCase());
  return name != null && patterns.some((pattern) => fits(pattern, name.toLowerCase()));
}

function asShown(row) {
  const words = [
    row.phase,
    row.time,
    row.agent,
    VERBS[row.type]?.[0],
    row.rejected && "rejected",
    row.topic && `#${row.topic}`,
    row.receiver,
    row.kind,
    row.reply_to && "in reply to",
    "value" in row && inline(row.value),
  ];
  return words.filter(Boolean).join(" ");
}

// A transcript's row if it is wanted. A prompt's keeps the parts that have the text.
export function found(row, { q = "", types, agent, phase, topic }) {
  const wanted = plain(q);
  const isWanted =
    (types ? types.split(",").includes(row.type) : wanted || row.type !== "prompt") &&
    isAmong(agent, row.agent) &&
    isAmong(phase, row.phase) &&
    (isAmong(topic, row.topic) || (row.topic && isAmong(topic, `#${row.topic}`)));
  if (!isWanted) return null;
  if (row.type !== "prompt") return plain(asShown(row)).includes(wanted) ? row : null;
  const parts = Object.entries(row.value).map(([name, part]) => [name, inline(part)]);
  const kept = parts.filter(([, text]) => plain(text).includes(wanted));
  return kept.length ? { ...row, value: Object.fromEntries(kept) } : null;
}
