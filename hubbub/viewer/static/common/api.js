// Answers come from the server or, in a single file, from what was saved with it.

const element = document.getElementById("saved");
const PAGE = 100;

export const saved = element && parse(element.textContent);

// Keeps whole numbers exact past 2^53.
function parse(text) {
  if (!/[:,[]-?\d{16}/.test(text)) return JSON.parse(text);
  return JSON.parse(text, (_, value, context) =>
    typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(context?.source)
      ? BigInt(context.source)
      : value,
  );
}

export async function get(route, options = {}) {
  const given = Object.entries(options).filter(([, value]) => value != null && value !== "");
  if (saved) return lookUp(route, Object.fromEntries(given));
  const response = await fetch(`api/${route}?${new URLSearchParams(given)}`).catch(() => {
    throw new Error("The viewer's server is not answering. Start it again with hubbub view.");
  });
  const answer = parse(await response.text());
  if (!response.ok) throw new Error(`${answer.error.message} ${answer.error.fix}`);
  return answer;
}

// A `get` for what the reader scrubs through: one request is out at a time, and of those made
// meanwhile only the last is sent. The others never settle.
export function lane() {
  let turn = Promise.resolve();
  let last = 0;
  return (route, options) => {
    const mine = ++last;
    return new Promise((resolve, reject) => {
      turn = turn.then(() => mine === last && get(route, options).then(resolve, reject));
    });
  };
}

// A long string is saved once, and named by a NUL and its number wherever it stands.
function restore(value) {
  if (typeof value === "string") return value[0] === "\0" ? saved.strings[value.slice(1)] : value;
  if (Array.isArray(value)) return value.map(restore);
  if (value === null || typeof value !== "object") return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, restore(item)]));
}

function mentions(value, lowered) {
  if (value === null || typeof value === "boolean") return false;
  if (typeof value !== "object") return String(value).toLowerCase().includes(lowered);
  return Object.values(value).some((item) => mentions(item, lowered));
}

const restored = new Map();

function lookUp(route, options) {
  const { offset = 0, limit = PAGE, q = "", types, status, condition, ...place } = options;
  const from = Number(place.tick ?? 0);
  if (route === "transcript") delete place.tick;
  const key = [
    route,
    ...Object.keys(place)
      .sort()
      .map((name) => place[name]),
  ].join("/");
  if (!Object.hasOwn(saved.answers, key)) {
    throw new Error("This part is not in this file. Open the run's folder with hubbub view.");
  }
  if (!restored.has(key)) restored.set(key, restore(saved.answers[key]));
  const answer = restored.get(key);
  const start = Number(offset);
  if (route === "turn" && start) throw new Error("The rest are not in this file.");
  if (!answer.rows) return answer;
  const lowered = q.toLowerCase();
  if (route === "transcript") return readOn(answer.rows, from, start, limit, types, lowered);
  const rows = answer.rows.filter(
    (row) =>
      (!status || row.status === status) &&
      (condition == null || String(row.condition) === String(condition)) &&
      (!q || mentions(row, lowered)),
  );
  return { ...answer, total: rows.length, rows: rows.slice(start, start + limit) };
}

// A `gap` row says what the file leaves out, and passes every filter.
function readOn(all, tick, offset, limit, types, lowered) {
  const rows = [];
  let at = 0;
  for (const [index, row] of all.entries()) {
    at = row.tick === all[index - 1]?.tick ? at + 1 : 0;
    const before = (row.last ?? row.tick) < tick || (row.tick === tick && at < offset);
    if (before) continue;
    if (rows.length === limit) return { rows, next: { tick: row.tick, offset: at } };
    const { tick: _, phase, type, ...rest } = row;
    const wanted = (!types || types.split(",").includes(type)) && mentions(rest, lowered);
    if (wanted || type === "gap") rows.push(row);
  }
  return { rows, next: null };
}
