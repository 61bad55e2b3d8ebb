// The frame: the header, which page is on show, and the following of a live folder.

import { get, saved } from "./common/api.js";
import { documentsPage } from "./batch/documents.js";
import { fill, h, icon, svg } from "./common/dom.js";
import { clip, inline } from "./common/format.js";
import { help, listenToKeys } from "./common/keyboard.js";
import { empty, pill } from "./common/parts.js";
import { runPage } from "./run/run.js";
import { goes, onState, state } from "./common/state.js";
import { sweepPage } from "./batch/sweep.js";
import { restoreTheme, toggleTheme } from "./common/theme.js";
import { waiting } from "./common/waiting.js";

const POLL_MS = 1000;
const BATCHES = { sweep: "sweep", many: "episodes", docs: "documents" };

const title = h("div.title");
const stats = h("dl.stats");
const trouble = h("p.notice.bad", { role: "alert", hidden: true });
const now = waiting();
let main = h("main");
let folder = null;
let page = null;
let wanted;

function logo() {
  const dot = (cx, cy, r, i) => svg("circle", { cx, cy, r, style: { fill: `var(--c${i})` } });
  return svg(
    "svg.logo",
    { viewBox: "0 0 16 16", role: "img", "aria-label": "Hubbub" },
    dot(5, 10, 4, 0),
    dot(11, 4, 3, 1),
    dot(13, 12, 2, 2),
  );
}

function tool(label, path, onclick) {
  return h("button.tool", { "aria-label": label, title: label, onclick }, icon(path));
}

// A page says here what it shows: an episode or the whole folder, and its figures.
function describe(subject, figures) {
  const { label = {}, seed, scenario, status } = subject;
  const inBatch = subject !== folder && folder.kind !== "run" && !saved?.episode;
  const about = [
    label.file ?? label.condition,
    seed !== undefined && !label.file && `seed ${seed}`,
    subject === folder && folder.kind !== "docs" && BATCHES[folder.kind],
  ]
    .filter(Boolean)
    .map(inline)
    .join(" · ");
  const back = inBatch && [
    h("a", goes({}, { fresh: true }), BATCHES[folder.kind]),
    h("span.faint", "/"),
  ];
  const heading = JSON.stringify([scenario, about, status]);
  if (title.dataset.shows !== heading) {
    title.dataset.shows = heading;
    fill(title, logo(), back, h("h1", scenario), h("bdi.faint", clip(about, 80)), pill(status));
  }
  fill(stats, figures);
  document.title = `${[scenario, about].filter(Boolean).join(" · ")} – Hubbub`;
}

async function route() {
  if (!folder) return;
  const episode = saved?.episode ?? state().episode ?? (folder.kind === "run" ? "" : null);
  if (episode === wanted) return page?.update();
  wanted = episode;
  page?.close?.();
  page = null;
  const frame = { describe, folder: () => folder };
  const open =
    episode !== null
      ? runPage(episode, frame)
      : folder.kind === "docs"
        ? documentsPage(frame)
        : sweepPage(frame);
  const opened = await Promise.resolve(open).catch((error) => ({ error }));
  if (episode !== wanted) return;
  const node =
    opened.node ??
    h(
      "main",
      empty(opened.error.message),
      h("p.empty", h("a", goes({}, { fresh: true }), "Back to the start")),
    );
  main.replaceWith(node);
  main = node;
  if (opened.error) return describe(folder, []);
  page = opened;
  page.draw();
  page.update();
  now.show(folder, page.episode);
}

async function poll() {
  const began = performance.now();
  try {
    const before = folder;
    folder = await get("folder");
    if (before?.version !== folder.version || !trouble.hidden) {
      if (!page) wanted = undefined;
      await (page ? page.refresh() : route());
    }
    now.show(folder, page?.episode);
    trouble.hidden = true;
  } catch (error) {
    fill(trouble, error.message).hidden = false;
  }
  // A folder that is slow to read is read less often, and leaves the processor to the run.
  if (!saved) setTimeout(poll, Math.min(10 * POLL_MS, POLL_MS + 3 * (performance.now() - began)));
}

function leftOut() {
  if (!saved?.left_out.length) return null;
  return h(
    "details.notice",
    h(
      "summary",
      "This file leaves some of the folder out. Open the folder with hubbub view for all of it.",
    ),
    h(
      "ul",
      saved.left_out.map((sentence) => h("li", sentence)),
    ),
  );
}

restoreTheme();
const tools = h(
  "div.tools",
  tool("Light or dark", "M13.5 9.5A5.8 5.8 0 0 1 6.5 2.5a5.8 5.8 0 1 0 7 7z", toggleTheme),
  tool("Keys", "M5.5 5.8a2.5 2.5 0 1 1 3.6 2.2c-.7.4-1.1.9-1.1 1.7M8 12.6v.1", () =>
    help.showModal(),
  ),
);
fill(document.body, h("header.top", title, stats, tools), trouble, leftOut(), now.node, main, help);
listenToKeys(() => page?.keys);
onState(route);
poll();
