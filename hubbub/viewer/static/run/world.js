// The world in one tick: a grid, a plane or a network, in which a click opens an agent's turn.

import { lane } from "../common/api.js";
import { fill, h } from "../common/dom.js";
import { clip, inline, number } from "../common/format.js";
import { choices, empty, tool } from "../common/parts.js";
import { go, state } from "../common/state.js";
import { onTheme } from "../common/theme.js";
import { agentAt, arrange, coloursOf, paint, valueAt } from "./painting.js";

const LABELS = 12;
const MOST_ZOOM = 64;
const THINNEST = 24;
const DRAG = 4;

// `order` gives the names of the episode's pictures.
export function world(episode, order) {
  const canvas = h("canvas", { role: "img" });
  const tip = h("div.tip", { hidden: true });
  const stage = h("div.stage", canvas, tip);
  const [names, legend, notes] = [h("div"), h("div.legend"), h("div.notes")];
  const finder = h("input.search", { placeholder: "Open an agent", "aria-label": "Open an agent" });
  const zoomOut = tool("Zoom out", "M3.5 8h9", () => zoomBy(0.5));
  const zoomIn = tool("Zoom in", "M3.5 8h9M8 3.5v9", () => zoomBy(2));
  const bar = h("div.toolbar", names, legend, h("div.tools", finder, zoomOut, zoomIn));
  const node = h("div.world", bar, stage, notes);
  const latest = lane();
  // The part on show: how far it is enlarged, and its middle in the unit square.
  let view = { zoom: 1, x: 0.5, y: 0.5 };
  let [picture, tick, shown, grip] = [null, 0, null, null];

  function frame() {
    const [width, height] = [canvas.clientWidth * view.zoom, canvas.clientHeight * view.zoom];
    const left = canvas.clientWidth / 2 - view.x * width;
    return { left, top: canvas.clientHeight / 2 - view.y * height, width, height };
  }

  function repaint() {
    canvas.hidden = !picture;
    zoomOut.disabled = view.zoom === 1;
    if (!picture || !stage.clientWidth) return;
    const width = Math.min(stage.clientWidth, stage.clientHeight * picture.shape);
    const sides = { width, height: width / picture.shape };
    for (const [side, length] of Object.entries(sides)) {
      const pixels = Math.max(THINNEST, Math.floor(length));
      canvas.style.setProperty(side, `${pixels}px`);
      canvas[side] = Math.round(pixels * devicePixelRatio);
    }
    canvas.classList.toggle("enlarged", view.zoom > 1);
    paint(canvas, picture, frame(), picture.names.indexOf(state().agent));
  }

  function look(zoom, x, y) {
    const within = (it) => Math.max(0.5 / zoom, Math.min(1 - 0.5 / zoom, it));
    view = { zoom, x: within(x), y: within(y) };
    repaint();
  }

  // What is at `x` and `y`, as shares of the canvas from its middle, stays there.
  function zoomBy(times, x = 0, y = 0) {
    const zoom = Math.max(1, Math.min(MOST_ZOOM, view.zoom * times));
    const shift = 1 / view.zoom - 1 / zoom;
    look(zoom, view.x + x * shift, view.y + y * shift);
  }

  function describe({ offsetX: x, offsetY: y }) {
    const at = agentAt(picture, frame(), x, y);
    const { left, top, width, height } = frame();
    const [column, row] = [
      Math.floor(((x - left) / width) * picture.width),
      Math.floor(((y - top) / height) * picture.height),
    ];
    const cell = picture.cells && picture.cell_step === 1 && row * picture.width + column;
    const facts = [
      at >= 0 && picture.colour && valueAt(picture.colour, at),
      picture.kind === "grid" && `x ${column}, y ${row}`,
      Number.isInteger(cell) && `cell ${valueAt(picture.cells, cell)}`,
    ].filter(Boolean);
    canvas.classList.toggle("pointing", at >= 0);
    fill(tip, at >= 0 && h("b", h("bdi", picture.names[at]), " "), clip(facts.join(" · "), 120));
    tip.hidden = at < 0 && !facts.length;
    const across = canvas.offsetLeft + x - tip.offsetWidth / 2;
    tip.style.left = `${Math.max(0, Math.min(stage.clientWidth - tip.offsetWidth, across))}px`;
    tip.style.top = `${canvas.offsetTop + y + (y < 40 ? 20 : -34)}px`;
  }

  const handlers = {
    pointerdown: (event) => (grip = { x: event.clientX, y: event.clientY, view, moved: false }),
    pointerleave: () => (tip.hidden = true),
    pointermove: (event) => {
      if (!(event.buttons & 1) || !grip || view.zoom === 1) return describe(event);
      const [dx, dy] = [event.clientX - grip.x, event.clientY - grip.y];
      grip.moved ||= Math.hypot(dx, dy) > DRAG;
      if (!grip.moved) return;
      tip.hidden = true;
      look(view.zoom, grip.view.x - dx / frame().width, grip.view.y - dy / frame().height);
    },
    click: (event) => {
      const at = grip?.moved ? -1 : agentAt(picture, frame(), event.offsetX, event.offsetY);
      if (at >= 0) go({ tick, agent: picture.names[at], message: null });
    },
    wheel: (event) => {
      if (!event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      const [x, y] = [event.offsetX / canvas.clientWidth, event.offsetY / canvas.clientHeight];
      zoomBy(2 ** (-event.deltaY / 200), x - 0.5, y - 0.5);
    },
  };
  for (const [name, handler] of Object.entries(handlers)) canvas.addEventListener(name, handler);
  finder.addEventListener("keydown", (event) => {
    const agent = finder.value.trim();
    if (event.key === "Enter" && agent) go({ tick, agent, message: null });
  });
  new ResizeObserver(repaint).observe(stage);
  onTheme(node, repaint);

  function draw(answer, name, offered) {
    const chosen = answer.pictures.find((it) => it.name === name);
    const options = offered.map((it) => [it, clip(it, 24)]);
    const choose = (next) => {
      view = { zoom: 1, x: 0.5, y: 0.5 };
      go({ picture: next });
    };
    const key = inline([options, chosen?.name]);
    if (names.dataset.shows !== key) {
      fill(names, offered.length > 1 && choices("Picture", options, chosen.name, choose));
    }
    names.dataset.shows = key;
    picture = chosen && arrange(chosen);
    tip.hidden = true;
    fill(legend, chosen && [keyOf(chosen, "colour"), keyOf(chosen, "cells")]);
    fill(
      notes,
      chosen ? remarks(picture, answer, tick) : empty("No picture was kept in this tick."),
    );
    canvas.className = chosen?.kind ?? "";
    canvas.setAttribute("aria-label", `${chosen?.name}, a ${chosen?.kind}, in tick ${answer.tick}`);
    repaint();
  }

  async function show(ticks, now) {
    const wanted = inline([ticks > 0, now, state().picture]);
    if (wanted === shown) return repaint();
    shown = null;
    try {
      const nothing = { pictures: [], earlier: {} };
      const own = ticks ? await latest("pictures", { episode, tick: now }) : nothing;
      const here = own.pictures.map((it) => it.name);
      const known = [...here, ...Object.keys(own.earlier)];
      const offered = [...new Set([...order(), ...known])].filter((it) => known.includes(it));
      const name = offered.includes(state().picture) ? state().picture : offered[0];
      const isEarlier = name !== undefined && !here.includes(name);
      const answer = isEarlier
        ? await latest("pictures", { episode, tick: own.earlier[name] })
        : own;
      [tick, shown] = [now, wanted];
      draw(answer, name, offered);
    } catch (error) {
      picture = null;
      fill(notes, empty(error.message));
      repaint();
    }
  }
  return { node, show };
}

function keyOf(picture, use) {
  const key = picture[use];
  if (!key) return null;
  const colours = coloursOf(key, use);
  const swatch = (label, i) =>
    h("span.swatch", { style: { "--line": colours[i] } }, h("bdi", clip(inline(label), 24)));
  const ramp = { background: `linear-gradient(to right, ${colours})` };
  return h(
    "span.key-of",
    { class: use },
    picture.colour && picture.cells && h("span.faint", use === "cells" ? "cells" : "agents"),
    key.labels
      ? key.labels.slice(0, LABELS).map(swatch)
      : [number(key.low), h("i.ramp", { style: ramp }), number(key.high)],
    key.labels?.length > LABELS && h("span.faint", "and more"),
  );
}

function remarks(picture, answer, tick) {
  const { kind, width, height, names, agents_count, links, links_count, cell_step } = picture;
  const part = (drawn, all, what) =>
    `${drawn < all ? `${number(drawn)} of ` : ""}${number(all)} ${what}`;
  const sizes = [
    kind !== "network" && `${number(width)} by ${number(height)}`,
    agents_count > 0 && part(names.length, agents_count, "agents"),
    links && part(links.length / 2, links_count, "links"),
  ];
  const said = [
    `${sizes.filter(Boolean).join(", ")}.`,
    names.length < agents_count &&
      (links ? "The best connected are drawn." : "The same sample is drawn in every tick."),
    cell_step > 1 && `One cell in ${number(cell_step)} is drawn each way.`,
    answer.tick !== tick && `This picture is from tick ${number(answer.tick)}.`,
    answer.more_pictures.length > 0 && `${answer.more_pictures.length} more are not drawn.`,
    names.length > 0 && "Click an agent to open its turn.",
  ];
  return h("p.note", said.filter(Boolean).join(" "));
}
