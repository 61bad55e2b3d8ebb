// The frame: the header, which page is on show, and the following of a live folder.

import { get } from "./common/api.js";
import { documentsPage } from "./batch/documents.js";
import { fill, h, svg } from "./common/dom.js";
import { inline, shorten } from "./common/format.js";
import { help, leadFocus, listenToKeys } from "./common/keyboard.js";
import { empty, pill, tool } from "./common/parts.js";
import { saved } from "./common/saved.js";
import { runPage } from "./run/run.js";
import { followState, forgetPlaces, go, goes, state } from "./common/state.js";
import { sweepPage } from "./batch/sweep.js";
import { restoreTheme, toggleTheme } from "./common/theme.js";
import { waiting } from "./common/waiting.js";

const POLL_MS = 1000;
const BATCHES = { many: "episodes", docs: "documents" };
// After these, what is on show is no longer what the address holds.
const GONE = {
  not_a_run: "The run that was here has been removed. The next one in its folder will be shown.",
  wrong_token: "The viewer has been started again. Open the new address that it printed.",
};
const SCROLLED = [".panel > *", ".figures", ".side", ".sheet .scrolls", ".episodes .scrolls"];

const title = h("div.title");
const stats = h("dl.stats");
const trouble = h("p.notice.bad", { role: "alert", hidden: true });
const now = waiting();
let main = h("main");
let folder = null;
let page = null;
let wanted;
let opening = null;
let shownId = null;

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

// A page says here what it shows: an episode or the whole folder, and its figures.
// A `caveat` stands beside the status, so that "finished" is not taken for "all is well".
function describe(subject, figures, caveat) {
  const batch = BATCHES[folder.kind] ?? folder.kind;
  const { label = {}, seed, scenario, status } = subject;
  const inBatch = subject !== folder && folder.kind !== "run" && !saved?.episode;
  const about = [
    label.file ?? label.condition,
    seed !== undefined && !label.file && `seed ${seed}`,
    subject === folder && folder.kind !== "docs" && batch,
  ]
    .filter(Boolean)
    .map(inline)
    .join(" · ");
  const back = inBatch && [h("a", goes({}, { fresh: true }), batch), h("span.faint", "/")];
  const heading = JSON.stringify([scenario, about, status, caveat]);
  if (title.dataset.shows !== heading) {
    title.dataset.shows = heading;
    const pills = caveat && status === "finished" ? pill(status, "plain") : pill(status);
    const subtitle = h("bdi.faint", { title: about }, shorten(about, 80));
    fill(title, logo(), back, h("h1", scenario), subtitle, pills, caveat && pill(caveat));
  }
  fill(stats, figures);
  document.title = `${[scenario, about].filter(Boolean).join(" · ")} – Hubbub`;
}

function setMain(node) {
  main.replaceWith(node);
  main = node;
}

function openPage(episode) {
  const frame = { describe, folder: () => folder };
  if (episode !== null) return runPage(episode, frame);
  return folder.kind === "docs" ? documentsPage(frame) : sweepPage(frame);
}

function closePage() {
  page?.close?.();
  page = null;
  wanted = undefined;
}

// What Back needs to show a list as the reader left it.
function keepPlace() {
  const scrolled = (selector) => {
    const { scrollTop, scrollLeft } = main.querySelector(selector) ?? {};
    return [selector, { top: scrollTop, left: scrollLeft }];
  };
  const focus = document.activeElement;
  return { page, bringBack: page?.keep?.(), scrolls: SCROLLED.map(scrolled), scrollY, focus };
}

function returnTo({ scrolls, scrollY, focus }) {
  for (const [selector, offsets] of scrolls) main.querySelector(selector)?.scrollTo(offsets);
  scrollTo(0, scrollY);
  const twin = [...main.querySelectorAll("[data-key]")].find(
    (it) => it.dataset.key === focus.dataset.key,
  );
  (focus.isConnected ? focus : twin)?.focus({ preventScroll: true });
}

async function route({ opens, place } = {}) {
  if (!folder) return;
  const episode = saved?.episode ?? state().episode ?? (folder.kind === "run" ? "" : null);
  const settleFocus = leadFocus(opens);
  const isNew = episode !== wanted;
  if (isNew) {
    closePage();
    const mine = (opening = Symbol());
    wanted = episode;
    const opened = await Promise.resolve(place?.page ?? openPage(episode)).catch((error) => ({
      error,
    }));
    if (mine !== opening || episode !== wanted) return;
    if (opened.error) {
      const back = h("p.empty", h("a", goes({}, { fresh: true }), "Back to the start"));
      setMain(h("main", empty(opened.error.message), back));
      return describe(folder, []);
    }
    page = opened;
    setMain(page.node);
    scrollTo(0, 0);
    page.draw();
    now.show(folder, page.episode);
  }
  if (!page) return;
  const isBack = place?.page === page;
  if (isBack) place.bringBack?.();
  const [shown, then] = [page.update(), state()];
  settleFocus();
  if (place) shown.then(() => then === state() && returnTo(place));
  if (isNew && isBack && !saved) refresh(page).catch(() => {}); // The next poll says what is wrong.
}

async function refresh(it) {
  await it.reread();
  if (it !== page) return;
  page.draw();
  page.update();
}

function clear() {
  closePage();
  forgetPlaces();
  folder = null;
  now.node.hidden = true;
  delete title.dataset.shows;
  fill(title, logo());
  fill(stats);
  setMain(h("main"));
  document.title = "Hubbub";
}

async function poll() {
  const began = performance.now();
  try {
    const found = await get("folder");
    if (found.id !== (shownId ??= found.id)) {
      clear();
      go({}, { fresh: true, replace: true });
      shownId = found.id;
    }
    const isNews = folder?.version !== found.version || !trouble.hidden;
    folder = found;
    if (isNews && !page) wanted = undefined;
    if (isNews) await (page ? refresh(page) : route());
    now.show(folder, page?.episode);
    trouble.hidden = true;
  } catch (error) {
    if (GONE[error.code]) clear();
    fill(trouble, GONE[error.code] ?? error.message).hidden = false;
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
followState(route, keepPlace);
poll();
