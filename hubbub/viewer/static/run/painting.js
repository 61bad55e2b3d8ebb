// Paints a picture on a canvas, and says which agent is at a point of it.

import { h } from "../common/dom.js";
import { inline, stubs } from "../common/format.js";
import { namesIn } from "../common/json.js";
import { colour } from "../common/parts.js";

const SHADES = 32;
const NAMED = 40;
const ARROWS = 1500;
const GOLDEN_ANGLE = 2.399963;
const RAMPS = {
  colour: ["#3b4cc0", "#2a9d8f", "#e9b820", "#d1452e"],
  cells: ["var(--wash)", "var(--c2)"],
};

// The CSS colours of a key's labels, or else the stops of its ramp. "red" is drawn in red.
export function coloursOf(key, use) {
  if (!key.labels) return RAMPS[use];
  const isColour = (it) => /^([a-z]+|#[\da-f]+)$/i.test(it) && CSS.supports("color", it);
  const blank = (it) => use === "cells" && [null, false, 0, "", " ", "."].includes(it);
  let used = 0;
  return key.labels.map((label) => {
    if (blank(label)) return "var(--wash)";
    if (label === null) return "var(--edge)";
    return typeof label === "string" && isColour(label) ? label : colour(used++);
  });
}

export function valueAt(key, index) {
  const found = key.values[index];
  return inline(key.labels && found !== null ? key.labels[found] : found);
}

// A picture's agents, each with a point in the unit square. Those who share a cell stand apart.
export function arrange(picture) {
  const { kind, x, y } = picture;
  const [width, height] = kind === "network" ? [1, 1] : [picture.width, picture.height];
  const names = namesIn(picture.agents);
  const points = names.map((_, i) => ({ x: x[i] / width, y: y[i] / height, share: 1 }));
  if (kind === "grid") {
    for (const mates of Map.groupBy(points, (_, i) => y[i] * width + x[i]).values()) {
      mates.forEach((point, i) => {
        const out = mates.length > 1 ? 0.36 * Math.sqrt((i + 0.5) / mates.length) : 0;
        point.x += (0.5 + out * Math.cos(i * GOLDEN_ANGLE)) / width;
        point.y += (0.5 + out * Math.sin(i * GOLDEN_ANGLE)) / height;
        point.share = mates.length > 1 ? 0.55 / Math.sqrt(mates.length) : 1;
      });
    }
  }
  return { ...picture, names, points, shape: width / height };
}

// A canvas knows no CSS variables.
function resolver(canvas) {
  const known = new Map();
  return (css) => {
    if (!known.has(css)) {
      const probe = canvas.parentNode.appendChild(h("i", { style: { color: css } }));
      known.set(
        css,
        getComputedStyle(probe)
          .color.match(/[\d.]+/g)
          .slice(0, 3)
          .map(Number),
      );
      probe.remove();
    }
    return known.get(css);
  };
}

function css(channels) {
  return `rgb(${channels})`;
}

// The red, green and blue of each shade, and which shade a value has. The last is for none.
function shading(key, use, rgb) {
  const stops = coloursOf(key, use).map(rgb);
  const none = rgb(use === "cells" ? "var(--wash)" : "var(--edge)");
  if (key.labels) return { shades: [...stops, none], of: (it) => it ?? stops.length };
  const shades = Array.from({ length: SHADES }, (_, i) => {
    const at = (i / (SHADES - 1)) * (stops.length - 1);
    const [from, to] = [stops[Math.floor(at)], stops[Math.ceil(at)]];
    return from.map((part, n) => Math.round(part + (to[n] - part) * (at % 1)));
  });
  const [low, span] = [Number(key.low), Number(key.high) - Number(key.low)];
  const step = (it) => Math.round((span ? (Number(it) - low) / span : 0.5) * (SHADES - 1));
  const of = (it) => (it === null ? SHADES : Math.max(0, Math.min(SHADES - 1, step(it))));
  return { shades: [...shades, none], of };
}

// `frame` is where the whole picture lies on the canvas, in CSS pixels.
export function radiusOf(picture, frame) {
  const count = picture.points.length;
  if (picture.kind !== "grid") {
    const room = Math.sqrt((frame.width * frame.height) / count);
    return Math.max(1, Math.min(7, room / (picture.kind === "plane" ? 5 : 7)));
  }
  const cell = Math.min(frame.width / picture.width, frame.height / picture.height);
  // Each agent of a sample stands for several, and a few on a vast grid must still be seen.
  const sampled = (cell / 2) * Math.sqrt(picture.agents_count / count);
  return Math.max(sampled, Math.min(2.5, Math.sqrt((frame.width * frame.height) / count) / 8));
}

function placed(point, frame) {
  return [frame.left + point.x * frame.width, frame.top + point.y * frame.height];
}

// The position of the agent that is drawn at a point of the canvas, or -1.
export function agentAt(picture, frame, x, y) {
  let [nearest, reach] = [-1, Math.max(8, radiusOf(picture, frame))];
  const isCell = picture.kind === "grid" && radiusOf(picture, frame) >= 3;
  if (isCell) reach = radiusOf(picture, frame);
  picture.points.forEach((point, i) => {
    const [px, py] = placed(point, frame);
    const [dx, dy] = [Math.abs(px - x), Math.abs(py - y)];
    const far = isCell ? Math.max(dx, dy) : Math.hypot(dx, dy);
    if (far <= reach) [nearest, reach] = [i, far];
  });
  return nearest;
}

export function paint(canvas, picture, frame, chosen) {
  const pen = canvas.getContext("2d");
  const rgb = resolver(canvas);
  const scale = canvas.width / canvas.clientWidth;
  pen.reset();
  pen.scale(scale, scale);
  const radius = radiusOf(picture, frame);
  const at = picture.points.map((point) => placed(point, frame));
  if (picture.cells) paintCells(pen, picture, frame, rgb);
  if (picture.links) paintLinks(pen, picture, at, radius, chosen, rgb);
  paintAgents(pen, picture, at, radius, rgb);
  if (picture.kind === "network" && at.length <= NAMED) paintNames(pen, picture, at, radius, rgb);
  if (chosen < 0) return;
  for (const [tone, width] of [
    ["var(--paper)", 5],
    ["var(--ink)", 2],
  ]) {
    Object.assign(pen, { strokeStyle: css(rgb(tone)), lineWidth: width });
    pen.beginPath();
    pen.arc(...at[chosen], radius * picture.points[chosen].share + 4, 0, 2 * Math.PI);
    pen.stroke();
  }
}

function paintCells(pen, { cells, cell_step: step, width, height, points }, frame, rgb) {
  const { shades, of } = shading(cells, "cells", rgb);
  const image = new ImageData(Math.ceil(width / step), Math.ceil(height / step));
  const opacity = points.length ? 120 : 255;
  const pixels = shades.map((shade) => [...shade, opacity]);
  cells.values.forEach((it, i) => image.data.set(pixels[of(it)], 4 * i));
  const sheet = new OffscreenCanvas(image.width, image.height);
  sheet.getContext("2d").putImageData(image, 0, 0);
  pen.imageSmoothingEnabled = false;
  const { left, top } = frame;
  pen.drawImage(sheet, 0, 0, width / step, height / step, left, top, frame.width, frame.height);
}

function paintLinks(pen, { links, directed }, at, radius, chosen, rgb) {
  const [plain, lit] = [new Path2D(), new Path2D()];
  const count = links.length / 2;
  for (let i = 0; i < links.length; i += 2) {
    const path = links[i] === chosen || links[i + 1] === chosen ? lit : plain;
    const [[ax, ay], [bx, by]] = [at[links[i]], at[links[i + 1]]];
    path.moveTo(ax, ay);
    path.lineTo(bx, by);
    if (!directed || (count > ARROWS && path === plain)) continue;
    const angle = Math.atan2(by - ay, bx - ax);
    const [x, y] = [bx - (radius + 1) * Math.cos(angle), by - (radius + 1) * Math.sin(angle)];
    for (const side of [-0.4, 0.4]) {
      path.moveTo(x, y);
      path.lineTo(x - 7 * Math.cos(angle + side), y - 7 * Math.sin(angle + side));
    }
  }
  pen.globalAlpha = Math.max(0.12, Math.min(0.5, 9 / Math.sqrt(count)));
  pen.strokeStyle = css(rgb("var(--faint)"));
  pen.stroke(plain);
  Object.assign(pen, { globalAlpha: 1, lineWidth: 1.5, strokeStyle: css(rgb("var(--ink)")) });
  pen.stroke(lit);
}

function paintAgents(pen, { kind, cells, colour: key, points }, at, radius, rgb) {
  const { shades, of } = key ? shading(key, "colour", rgb) : { shades: [rgb("var(--accent)")] };
  const fills = shades.map(css);
  const gap = kind === "grid" && radius > 2.5 ? radius * (cells ? 0.25 : 0.08) : 0;
  points.forEach(({ share }, i) => {
    const [[x, y], size] = [at[i], Math.max(0.5, (radius - gap) * share)];
    pen.fillStyle = fills[key ? of(key.values[i]) : 0];
    if (size < 2) return pen.fillRect(x - size, y - size, 2 * size, 2 * size);
    const isTile = kind === "grid" && !cells && share === 1;
    pen.beginPath();
    pen.roundRect(x - size, y - size, 2 * size, 2 * size, isTile ? size / 4 : size);
    pen.fill();
  });
}

function paintNames(pen, { names }, at, radius, rgb) {
  const font = `11.5px ${getComputedStyle(pen.canvas).fontFamily}`;
  Object.assign(pen, { font, lineWidth: 3, lineJoin: "round", textAlign: "center" });
  pen.strokeStyle = css(rgb("var(--paper)"));
  pen.fillStyle = css(rgb("var(--soft)"));
  stubs(names, 16).forEach((name, i) => {
    const half = pen.measureText(name).width / 2 + 2;
    const [x, y] = at[i];
    const isOnShow = x >= 0 && x <= pen.canvas.clientWidth;
    const across = isOnShow ? Math.max(half, Math.min(pen.canvas.clientWidth - half, x)) : x;
    pen.strokeText(name, across, y + radius + 12);
    pen.fillText(name, across, y + radius + 12);
  });
}
