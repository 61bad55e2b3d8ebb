// A small chart for each metric, with a cursor at the tick on show.

import { fill, h, percent, svg } from "../common/dom.js";
import { axisLabel, niceTicks, number } from "../common/format.js";
import { colour, figure } from "../common/parts.js";
import { value } from "../common/value.js";

export function charts(move) {
  const plots = h("div.charts");
  const others = h("div.others");
  let drawn = [];

  function draw(series) {
    const counts = series.metrics.length ? [] : ["messages", "decisions"];
    if (series.points.some((point) => point.cost_usd)) counts.push("cost_usd");
    const wanted = [...series.metrics, ...counts.map((name) => counted(name, series))];
    drawn = series.ticks ? wanted.map((metric) => chart(metric, series, move)) : [];
    const notes = [
      !series.metrics.length && "The arbiter has recorded no numbers with tick.record.",
      series.width > 1 &&
        `A point is the mean of ${number(series.width)} ticks; the band is their range.`,
      series.more_metrics.length > 0 &&
        `${number(series.more_metrics.length)} more metrics are not drawn.`,
    ];
    fill(
      plots,
      drawn.map((it) => it.node),
      notes.map((note) => note && h("p.note", note)),
    );
  }

  function show(tick) {
    const metrics = tick.metrics ?? {};
    for (const it of drawn) it.show(tick);
    const rest = Object.entries(metrics).filter(([name]) => !drawn.some((it) => it.name === name));
    fill(others, rest.length > 0 && value(Object.fromEntries(rest)));
  }

  return { node: h("section.part", h("h3", "Metrics"), plots, others), draw, show };
}

// What the runtime counts in every tick, in the shape of a metric.
function counted(name, { points, width, ticks }) {
  const mean = points.map((point) => point[name] / Math.min(width, ticks - point.tick));
  return { name, counted: true, lines: [{ name: null, mean, min: mean, max: mean }] };
}

function chart(metric, { points, width, ticks }, move) {
  const known = metric.lines
    .flatMap((line) => [...line.min, ...line.max])
    .filter((it) => it !== null);
  const [least, most] = [Math.min(...known), Math.max(...known)];
  const scale = niceTicks(
    least >= 0 && (least < most / 2 || least === most || metric.counted) ? 0 : least,
    most,
    4,
  );
  const [low, high] = [scale[0], scale.at(-1)];
  const across = (tick) => (ticks > 1 ? tick / (ticks - 1) : 0.5);
  const x = (i) =>
    1000 * across((points[i].tick + Math.min(ticks, points[i].tick + width) - 1) / 2);
  const y = (amount) => 100 - (100 * (amount - low)) / (high - low);
  const trace = (amounts) =>
    amounts.flatMap((it, i) => (it === null ? [] : [`${x(i).toFixed(1)} ${y(it).toFixed(1)}`]));

  const lines = metric.lines.map((line, index) => {
    const style = { "--line": metric.lines.length > 1 ? colour(index) : "var(--accent)" };
    const mean = trace(line.mean);
    const sparse = mean.length < points.length || mean.length === 1;
    const band = [...trace(line.max), ...trace(line.min).reverse()];
    const dot = h("div.dot", { style, hidden: true });
    const reading = h("b");
    const shape = svg(
      "g",
      { style },
      width > 1 && svg("path.band", { d: `M${band.join("L")}z` }),
      svg("path.line", { d: `M${mean.join("L")}` }),
      sparse &&
        mean.length <= 64 &&
        svg("path.points", { d: mean.map((at) => `M${at}h0`).join("") }),
    );
    const label =
      line.name === null ? reading : h("span.swatch", { style }, h("bdi", line.name), " ", reading);
    return { name: line.name, dot, reading, shape, label };
  });

  const cursor = h("div.cursor");
  const pick = (event) => {
    if (!(event.buttons & 1)) return;
    const box = area.getBoundingClientRect();
    const at = Math.max(0, Math.min(1, (event.clientX - box.left) / box.width));
    move(Math.round(at * (ticks - 1)));
  };
  const area = h(
    "div.area",
    { onpointerdown: pick, onpointermove: pick },
    svg(
      "svg",
      {
        viewBox: "0 0 1000 100",
        preserveAspectRatio: "none",
        role: "img",
        "aria-label": `${metric.name}, from ${number(least)} to ${number(most)}`,
      },
      svg("path.grid", { d: scale.map((at) => `M0 ${y(at)}H1000`).join("") }),
      lines.map((line) => line.shape),
    ),
    cursor,
    lines.map((line) => line.dot),
  );
  const single = lines.length === 1 && lines[0].name === null;
  const node = h(
    "figure.chart",
    h(
      "figcaption",
      h("bdi", metric.name, metric.counted && h("span.faint", " per tick")),
      single && lines[0].label,
    ),
    h("div.scale", h("span", axisLabel(high)), h("span", axisLabel(low))),
    area,
    !single &&
      h(
        "div.legend",
        lines.map((line) => line.label),
        metric.more_lines && h("span.faint", "and more"),
      ),
  );

  function show(tick) {
    const recorded = metric.counted ? tick[metric.name] : tick.metrics?.[metric.name];
    cursor.style.setProperty("left", percent(across(tick.tick)));
    for (const { name, dot, reading } of lines) {
      const found = name === null ? recorded : recorded?.[name];
      const amount = ["number", "bigint", "boolean"].includes(typeof found) ? Number(found) : null;
      fill(reading, typeof found === "boolean" ? String(found) : figure(amount && found));
      dot.hidden = amount === null;
      dot.style.setProperty("left", percent(across(tick.tick)));
      dot.style.setProperty("top", `${y(amount)}%`);
    }
  }
  return { name: metric.counted ? null : metric.name, node, show };
}
