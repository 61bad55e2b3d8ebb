// The timeline: activity in each tick, phases, and the controls that move through them.

import { fill, h, icon, percent, svg } from "../common/dom.js";
import { niceTicks, number } from "../common/format.js";
import { tool } from "../common/parts.js";

const PLAY = "M5 3v10l8-5z";
const PAUSE = "M5.5 3.5v9M10.5 3.5v9";
const LEGEND =
  "Bars count messages and decisions. Red marks a failure, and amber a change of roster or subscriptions.";
const SPEEDS = [1, 2, 5, 20];

export function scrubber(move) {
  let ticks = 0;
  let tick = 0;
  let timer = null;
  let typing = null;
  let speed = 0;

  const step = (by) => move(Math.max(0, Math.min(ticks - 1, tick + by)));
  const play = tool("Play", PLAY, toggle, "Play (space)");
  const pace = h("button.tool.pace", { title: "Ticks a second", "aria-label": "Speed" }, "1×");
  const range = h("input", { type: "range", min: 0, "aria-label": "Tick" });
  const box = h("input.tick", { inputmode: "numeric", "aria-label": "Go to tick" });
  const last = h("span.faint");
  const phase = h("span.phase");
  const plot = h("div.plot");
  const head = h("div.playhead");

  play.classList.add("play");
  range.addEventListener("input", () => move(range.valueAsNumber));
  const goToTyped = () => {
    if (typing === null || !/^\d[\d,]*$/.test(box.value.trim())) return;
    endTyping();
    step(Number(box.value.replaceAll(",", "")) - tick);
  };
  const endTyping = () => {
    clearTimeout(typing);
    typing = null;
  };
  box.addEventListener("input", () => {
    clearTimeout(typing);
    typing = setTimeout(goToTyped, 400);
  });
  box.addEventListener("change", () => {
    goToTyped();
    endTyping();
    box.value = tick;
  });
  pace.addEventListener("click", () => {
    speed = (speed + 1) % SPEEDS.length;
    pace.textContent = `${SPEEDS[speed]}×`;
    if (timer) playing(true);
  });

  function playing(on) {
    clearInterval(timer);
    const advance = () => (tick >= ticks - 1 ? playing(false) : step(1));
    timer = on ? setInterval(advance, 1000 / SPEEDS[speed]) : null;
    play.setAttribute("aria-label", on ? "Pause" : "Play");
    fill(play, icon(on ? PAUSE : PLAY));
  }

  function toggle() {
    if (!timer && tick >= ticks - 1) move(0);
    playing(!timer);
  }

  function draw(series) {
    ticks = series.ticks;
    range.max = Math.max(0, ticks - 1);
    range.disabled = play.disabled = box.disabled = !ticks;
    // With a thumb one tick wide, the pointer picks the bar that it is over.
    range.style.setProperty("--thumb", `max(1px, ${100 / Math.max(1, ticks)}cqw)`);
    box.style.setProperty("width", `${String(ticks).length + 2}ch`);
    last.textContent = ticks ? `of ${number(ticks - 1)}` : "none yet";
    fill(plot, ticks > 0 && [bars(series), axis(series)]);
  }

  function show(now, name) {
    tick = now;
    range.value = now;
    if (typing === null && box.value !== String(now)) box.value = now;
    if (name !== undefined) phase.textContent = phase.title = name;
    head.hidden = !ticks;
    head.style.setProperty("left", percent(now / Math.max(1, ticks)));
    head.style.setProperty("width", percent(1 / Math.max(1, ticks)));
  }

  const node = h(
    "section.scrubber",
    { "aria-label": "Timeline" },
    h(
      "div.controls",
      tool("Previous tick", "M10 3.5L5.5 8l4.5 4.5", () => step(-1), "Previous tick (←)"),
      play,
      tool("Next tick", "M6 3.5L10.5 8L6 12.5", () => step(1), "Next tick (→)"),
      pace,
      h("div.where", h("span", "tick ", box, " ", last), phase),
    ),
    h("div.track", { title: LEGEND }, plot, head, range),
  );
  return { node, draw, show, step, toggle, stop: () => playing(false) };
}

function bars({ points, width, ticks }) {
  const span = (point) => Math.min(width, ticks - point.tick);
  const size = (point) => (point.messages + point.decisions) / span(point);
  const most = Math.max(1e-9, ...points.map(size));
  const gap = points.length > 160 ? 0 : Math.min(0.12 * width, ticks / 900);
  const phases = [...new Set(points.map((point) => point.phase))];
  const shade = (point) => (phases.length <= 3 ? phases.indexOf(point.phase) : 0);
  const rect = (point, y, height) =>
    `M${point.tick + gap} ${y}h${span(point) - 2 * gap}v${height}H${point.tick + gap}z`;
  const path = (kind, chosen, shape) =>
    svg("path", { class: kind, d: points.filter(chosen).map(shape).join("") });
  const bar = (point) => {
    const height = Math.max(1, (22 * size(point)) / most);
    return rect(point, 30 - height, height);
  };
  return svg(
    "svg",
    { viewBox: `0 0 ${ticks} 30`, preserveAspectRatio: "none", "aria-hidden": true },
    [0, 1, 2].map((n) => path(`bar${n}`, (point) => shade(point) === n, bar)),
    path(
      "changed",
      (point) => point.changed && !point.failures,
      (point) => rect(point, 2, 3),
    ),
    path(
      "failed",
      (point) => point.failures,
      (point) => rect(point, 2, 3),
    ),
  );
}

function axis({ ticks }) {
  const marks = niceTicks(0, ticks - 1, 8).filter((at) => Number.isInteger(at) && at < ticks);
  const mark = (at) => h("span", { style: { left: percent((at + 0.5) / ticks) } }, number(at));
  return h("div.axis", { "aria-hidden": true }, marks.map(mark));
}
