// Numbers and values as short text.

const whole = new Intl.NumberFormat("en");
const brief = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const precise = new Intl.NumberFormat("en", { maximumSignificantDigits: 21 });

// Six digits, and more where six would make a whole number of what is none.
export function number(value) {
  if (value == null) return "–";
  if (typeof value === "bigint" || Number.isSafeInteger(value)) return whole.format(value);
  const size = Math.abs(value);
  if (size >= 1e15 || size < 1e-4) return Number(value.toPrecision(6)).toExponential();
  let digits = 6;
  while (digits < 17 && Number.isInteger(Number(value.toPrecision(digits)))) digits += 1;
  const places = Math.floor(Math.log10(size)) + 3;
  return precise.format(Number(value.toPrecision(Math.max(digits, places))));
}

export function compact(value) {
  return Math.abs(value) >= 1e4 && Math.abs(value) < 1e15 ? brief.format(value) : number(value);
}

// A mark on an axis, which is short only where that loses nothing.
export function axisLabel(value) {
  if (Number(value.toPrecision(3)) === value) return compact(value);
  return Math.abs(value) < 1e-4 || Math.abs(value) >= 1e15 ? String(value) : precise.format(value);
}

// A tick's phase, and the world's time in it.
export function moment({ phase, time }) {
  const clock = String(time ?? "").replace(/^(\d{4}-\d\d-\d\d)T(\d\d:\d\d)(:00$)?/, "$1 $2");
  return [phase, clock].filter(Boolean).join(" · ");
}

export function plural(count, word) {
  return `${number(count)} ${word}${count === 1 ? "" : "s"}`;
}

// Calls of a model with no price are not called free.
export function costOf({ cost_usd, unpriced_calls }) {
  if (cost_usd !== null && !unpriced_calls) return usd(cost_usd);
  return cost_usd ? `${usd(cost_usd)} + unpriced` : "unpriced";
}

export function usd(value) {
  if (value > 0 && value < 0.0001) return "<$0.0001";
  const digits = value > 0 && value < 1 ? 4 : 2;
  const places = { minimumFractionDigits: digits, maximumFractionDigits: digits };
  return `$${value.toLocaleString("en", places)}`;
}

export function duration(seconds) {
  if (seconds == null) return "–";
  if (seconds < 0.9995) return `${(seconds * 1000).toFixed(seconds < 0.01 ? 1 : 0)} ms`;
  if (seconds < 60) return `${seconds.toFixed(1)} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min ${Math.floor(seconds % 60)} s`;
  return `${Math.floor(seconds / 3600)} h ${Math.floor((seconds % 3600) / 60)} min`;
}

export function clip(text, most) {
  const letters = [...text.slice(0, 2 * most + 2)];
  return letters.length > most ? `${letters.slice(0, most - 1).join("")}…` : text;
}

// Cut in the middle, since names differ at their ends.
export function shorten(text, most) {
  const letters = [...text];
  if (letters.length <= most) return text;
  const head = Math.floor((most - 1) / 2);
  return [...letters.slice(0, head), "…", ...letters.slice(head + 1 - most)].join("");
}

// Names cut to `most` letters, so that no two that differ read the same.
export function stubs(names, most) {
  const cut = names.map((name) => shorten(name, most));
  const clashes = () =>
    [...Map.groupBy(names.keys(), (i) => cut[i]).values()].filter((group) => group.length > 1);
  for (const group of clashes()) {
    const spelt = group.map((i) => [...names[i]]);
    const differs = spelt[0].findIndex((letter, at) => spelt.some((it) => it[at] !== letter));
    const from = Math.max(0, (differs < 0 ? spelt[0].length : differs) - 2);
    group.forEach(
      (i, n) => (cut[i] = clip(`${from ? "…" : ""}${spelt[n].slice(from).join("")}`, most)),
    );
  }
  for (const group of clashes()) {
    group.forEach((i, n) => (cut[i] = `${clip(cut[i], most - 3)} ${n + 1}`));
  }
  return cut;
}

export function inline(value) {
  if (Array.isArray(value)) return `[${value.map(inline).join(", ")}]`;
  if (value === null || typeof value !== "object") return String(value);
  return `{${Object.entries(value)
    .map(([key, item]) => `${key}: ${inline(item)}`)
    .join(", ")}}`;
}

// Round values that cover low to high, about `count` of them.
export function niceTicks(low, high, count) {
  if (!(high - low > 1e-12 * Math.abs(high))) {
    const room = Math.abs(high) / 2 || 1;
    [low, high] = [low === 0 ? 0 : low - room, high + room];
  }
  const rough = high / count - low / count;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((times) => times * power >= rough * 0.999);
  const first = Math.floor(low / step + 1e-9);
  const length = Math.ceil(high / step - 1e-9) - first + 1;
  return Array.from({ length }, (_, i) => Number(((first + i) * step).toPrecision(14)));
}
