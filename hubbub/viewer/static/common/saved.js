// In a single file, this answers in the server's place.

import { namesIn, parse } from "./json.js";
import { found, mentions } from "./search.js";

const PAGE = 100;
const element = document.getElementById("saved");
const restored = new Map();

export const saved = element && parse(element.textContent);

// A long string is saved once, and named by a NUL and its number wherever it stands.
function restore(value) {
  if (typeof value === "string") return value[0] === "\0" ? saved.strings[value.slice(1)] : value;
  if (Array.isArray(value)) return value.map(restore);
  if (value === null || typeof value !== "object") return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, restore(item)]));
}

function kept(route, place) {
  const names = Object.keys(place).sort();
  const key = [route, ...names.map((name) => place[name])].join("/");
  if (!Object.hasOwn(saved.answers, key)) return null;
  if (!restored.has(key)) restored.set(key, restore(saved.answers[key]));
  return restored.get(key);
}

function need(answer) {
  if (answer) return answer;
  throw new Error("This part is not in this file. Open the run's folder with hubbub view.");
}

export function lookUp(route, options) {
  const { offset = 0, limit = PAGE, q, status, condition, ...place } = options;
  if (route === "transcript") return readOn(options);
  if (route === "turn") return need(!offset && (kept(route, place) ?? inBrief(place)));
  const { episode, ...whole } = place;
  const answer = need(kept(route, route === "answers" ? whole : place));
  if (!answer.rows) return answer;
  const rows = answer.rows.filter(
    (row) =>
      (!status || row.status === status || row.marks?.includes(status)) &&
      (condition == null || String(row.condition) === String(condition)) &&
      (route !== "answers" || !episode || episode.startsWith(row.episode)) &&
      (!q || mentions(row, q)),
  );
  return { ...answer, total: rows.length, rows: rows.slice(offset, offset + limit) };
}

// A turn from its tick's table of briefs, which has no mail.
function inBrief({ episode, tick, agent }) {
  const briefs = kept("briefs", { episode, tick });
  const kind = briefs?.kinds[briefs.of[namesIn(briefs.agents).indexOf(agent)]];
  if (!kind) return null;
  const asked = kind.groups.map((group) => briefs.groups[group]);
  return {
    ...kind,
    agent,
    tick,
    committed: true,
    calls: asked.flatMap((it) => it.calls),
    asks: asked.flatMap((it) => it.asks),
    recalled: [],
    meeting: null,
    failure: null,
    rejection: null,
    inbox_count: 0,
    sent_count: 0,
    lacks_mail: briefs.has_mail,
  };
}

// A `gap` row says what the file leaves out, and passes every filter.
function readOn(options) {
  const { episode, tick = 0, offset = 0, limit = PAGE } = options;
  const all = need(kept("transcript", { episode })).rows;
  const rows = [];
  let at = 0;
  for (const [index, row] of all.entries()) {
    at = row.tick === all[index - 1]?.tick ? at + 1 : 0;
    if ((row.last ?? row.tick) < tick || (row.tick === tick && at < offset)) continue;
    if (rows.length === limit) return { rows, next: { tick: row.tick, offset: at } };
    const wanted = row.type === "gap" ? row : found(row, options);
    if (wanted) rows.push(wanted);
  }
  return { rows, next: null };
}
