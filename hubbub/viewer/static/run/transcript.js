// The transcript, or the rulings alone. It reads on from a tick as the reader scrolls.

import { get } from "../common/api.js";
import { fill, h } from "../common/dom.js";
import { inline, moment, number } from "../common/format.js";
import { empty } from "../common/parts.js";
import { plain } from "../common/search.js";
import { go, goes, state } from "../common/state.js";
import { entry } from "./entry.js";

const RULINGS = "rejection,failure,spawn,removal,stop";
const PAGE = 60;
const MOST_ROWS = 1200;
const NEAR_TICKS = 10;

// The entries from one tick up to `next`, for one search.
class Stretch {
  list = h("div");
  sections = new Map();
  rows = 0;
  #lastSaying = null;

  constructor(first, search) {
    Object.assign(this, { first, search, next: { tick: first, offset: 0 } });
  }

  get isFiltered() {
    return Object.values(this.search).some(Boolean);
  }

  covers(tick) {
    const isRead = tick === this.first || this.sections.has(tick) || tick < this.next.tick;
    return tick >= this.first && isRead;
  }

  isNear(tick) {
    const ahead = tick - this.next.tick;
    return ahead >= 0 && ahead < NEAR_TICKS && !this.next.offset && this.rows < MOST_ROWS;
  }

  add(row) {
    if (!this.sections.has(row.tick)) {
      const name =
        row.last > row.tick
          ? `ticks ${number(row.tick)} to ${number(row.last)}`
          : `tick ${number(row.tick)}`;
      const title = h("a", goes({ tick: row.tick, message: null }), name);
      const section = h("section.tick", h("h4", title, h("bdi.phase", moment(row))));
      this.sections.set(row.tick, this.list.appendChild(section));
    }
    // The same words to several receivers are one entry.
    const saying =
      row.receiver &&
      !row.reply_to &&
      !row.shortened &&
      [row.tick, row.agent, row.kind, inline(row.value)].join("\0");
    const section = this.sections.get(row.tick);
    if (saying && saying === this.#lastSaying) {
      section.lastChild.querySelector(".to").append(", ", h("bdi", row.receiver));
    } else section.append(entry(row, this.search.q));
    this.#lastSaying = saying;
    this.rows += 1;
  }
}

export function transcript(episode, { rulings = false } = {}) {
  const more = h("button.plain", { onclick: readOn });
  const [head, foot] = [h("div.foot"), h("div.foot")];
  const node = h("div.transcript");
  let stretch = null;
  let now = {};
  // What is still owed to the reader. `settle` works until nothing is.
  const owed = { tick: false, turn: false, more: false };
  let settling = null;

  const watcher = new IntersectionObserver(
    (seen) => seen.at(-1).isIntersecting && stretch.rows < MOST_ROWS && readOn(),
    { root: node, rootMargin: "300px" },
  );

  function readOn() {
    owed.more = true;
    settle();
  }

  async function read(it) {
    const until = now.ticks - 1;
    owed.more = false;
    if (it.next.tick > until) return;
    const types = rulings ? RULINGS : null;
    const options = { episode, ...it.next, until, limit: PAGE, types, ...it.search };
    const page = await get("transcript", options);
    for (const row of page.rows) it.add(row);
    it.next = page.next ?? { tick: until + 1, offset: 0 };
  }

  async function catchUp() {
    let triedNear = false;
    for (;;) {
      const { tick, search } = now;
      const isStale = !stretch || inline(stretch.search) !== inline(search);
      const isAway = !isStale && !rulings && owed.tick && !stretch.covers(tick);
      if (isStale || (isAway && (triedNear || !stretch.isNear(tick)))) {
        const fresh = new Stretch(rulings ? 0 : tick, search);
        await read(fresh);
        use(fresh);
        node.scrollTop = 0;
        [owed.tick, triedNear] = [true, false];
      } else if (isAway || owed.more) {
        await read(stretch);
        triedNear = isAway;
      } else return;
    }
  }

  function settle() {
    node.setAttribute("aria-busy", true);
    settling ??= catchUp()
      .then(drawFoot, (error) => {
        if (!stretch) fill(node, foot);
        fill(foot, empty(error.message));
      })
      .then(() => {
        settling = null;
        node.setAttribute("aria-busy", false);
        if (!stretch) return;
        mark();
        if (owed.tick) revealTick();
        if (owed.tick || owed.turn) revealTurn();
        owed.tick = owed.turn = false;
      });
    return settling;
  }

  function use(it) {
    stretch = it;
    const back = it.isFiltered ? 0 : Math.max(0, it.first - (it.sections.size > 3 ? 5 : 1));
    const onclick = () => go({ tick: back, agent: null, message: null });
    const label = it.isFiltered ? "Search from the start" : "Earlier";
    fill(node, it.first > 0 && fill(head, h("button.plain", { onclick }, label)), it.list, foot);
  }

  function drawFoot() {
    const goesOn = stretch.next.tick < now.ticks;
    more.textContent = `Read on from tick ${number(stretch.next.tick)}`;
    fill(foot, goesOn ? more : !stretch.rows && empty(nothing()));
    watcher.disconnect();
    if (goesOn) watcher.observe(more);
  }

  function nothing() {
    const { first, isFiltered } = stretch;
    if (isFiltered) return `Nothing matches${first ? ` from tick ${number(first)} on` : ""}.`;
    if (rulings) return "No rejection, failure, spawn, removal or stop.";
    return now.ticks
      ? "Nothing was shown, sent or decided from here on."
      : "No tick has ended yet.";
  }

  function mark() {
    for (const it of node.querySelectorAll(".current, .chosen"))
      it.classList.remove("current", "chosen");
    const section = stretch.sections.get(now.tick);
    section?.classList.add("current");
    for (const it of section?.querySelectorAll(".entry") ?? []) {
      it.classList.toggle("chosen", it.dataset.agent === now.agent);
    }
    highlight(stretch.list, plain(stretch.search.q));
  }

  // Brings the tick, or the next with any entry, into view, unless the reader clicked on it there.
  function revealTick() {
    const [, section] = [...stretch.sections].find(([tick]) => tick >= now.tick) ?? [];
    if (!section || (stretch.isFiltered && now.tick === stretch.first)) return;
    const [inner, outer] = [section.getBoundingClientRect(), node.getBoundingClientRect()];
    const inView = inner.bottom > outer.top + 40 && inner.top < outer.bottom - 40;
    const clicked = node.matches(":hover") || node.contains(document.activeElement);
    const whole = inner.top >= outer.top && inner.bottom <= outer.bottom;
    if (!whole && !(inView && now.agent && (clicked || owed.turn)))
      node.scrollTop += inner.top - outer.top;
  }

  function revealTurn() {
    const entries = node.querySelectorAll(".chosen");
    const outer = node.getBoundingClientRect();
    const tops = [...entries].map((it) => it.getBoundingClientRect().top - outer.top);
    if (tops.length && !tops.some((top) => top > 0 && top < outer.height - 24))
      node.scrollTop += tops[0] - 80;
  }

  // `entering` says that its tab has just been chosen, which leaves it scrolled to the top.
  function show(ticks, tick, entering) {
    const { agent, q = "", by = "", phase = "", topic = "" } = state();
    owed.tick ||= entering || tick !== now.tick;
    owed.turn ||= agent !== now.agent;
    now = { ticks, tick, agent, search: { q: q.trim(), agent: by, phase, topic } };
    return settle();
  }

  // Gives a function that brings back what is on show now.
  function keep() {
    const [then, shown] = [now, stretch];
    return () => {
      now = then;
      if (shown && shown !== stretch) use(shown);
    };
  }
  return { node, show, keep };
}

function highlight(list, wanted) {
  const ranges = [];
  const texts = document.createTreeWalker(list, NodeFilter.SHOW_TEXT);
  while (wanted && texts.nextNode()) {
    const text = texts.currentNode;
    const at = text.data.toLowerCase().indexOf(wanted);
    if (at < 0) continue;
    const ends = { startContainer: text, endContainer: text };
    ranges.push(new StaticRange({ ...ends, startOffset: at, endOffset: at + wanted.length }));
  }
  CSS.highlights?.set("found", new Highlight(...ranges));
}
