// Numbers and values as short text.

const whole = new Intl.NumberFormat("en");
const precise = new Intl.NumberFormat("en", { maximumSignificantDigits: 4 });
const brief = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export function number(value) {
  if (value == null) return "–";
  if (typeof value === "bigint") return whole.format(value);
  const size = Math.abs(value);
  if (size >= 1e15 || (size > 0 && size < 1e-4)) return value.toExponential(2);
  return size >= 1000 ? whole.format(Math.round(value)) : precise.format(value);
}

export function compact(value) {
  return Math.abs(value) >= 1e4 && Math.abs(value) < 1e15 ? brief.format(value) : number(value);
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
