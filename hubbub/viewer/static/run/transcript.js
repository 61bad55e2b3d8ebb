// The transcript, or the rulings alone. It reads on from a tick as the reader scrolls.

import { lane } from "../common/api.js";
import { fill, h } from "../common/dom.js";
import { inline, number } from "../common/format.js";
import { empty, pill, who } from "../common/parts.js";
import { go, goes, state } from "../common/state.js";
import { value } from "../common/value.js";

const RULINGS = "rejection,failure,spawn,removal,stop";
const PAGE = 60;
const MOST_ROWS = 1200;
const VERBS = {
  view: ["shows everyone"],
  decision: ["decides"],
  rejection: ["rejected", "warn"],
  failure: ["failed", "bad"],
  spawn: ["spawned", "good"],
  removal: ["removed", "plain"],
  stop: ["stop", "plain"],
};

export function sentBy(id) {
  const [, tick, agent] = /^(\d+):(.*):\d+$/s.exec(id) ?? [];
  return { tick, agent, message: id };
}

export function address(message) {
  const to = message.topic
    ? h("bdi.topic", `#${message.topic}`)
    : h("span.to", h("bdi", message.receiver));
  const tone = { error: "bad", revise: "warn" }[message.kind];
  return [
    h("span.faint", "→"),
    to,
    tone ? pill(message.kind, tone) : h("span.faint", message.kind),
  ];
}

function entry(row) {
  if (row.type === "gap") return h("p.notice", row.value);
  const place = { tick: row.tick, agent: row.agent, message: row.id ?? null };
  const [verb, tone] = VERBS[row.type] ?? [];
  const onclick = () => getSelection().isCollapsed && go(place);
  return h(
    "article.entry",
    { class: row.type, "data-agent": row.agent, onclick },
    h(
      "header",
      h("a.opens", goes(place), who(row.agent)),
      row.type === "message" ? address(row) : tone ? pill(verb, tone) : h("span.faint", verb),
      row.rejected && pill("rejected"),
      row.reply_to &&
        h(
          "a.aside",
          goes(sentBy(row.reply_to)),
          "in reply to ",
          h("bdi", sentBy(row.reply_to).agent),
        ),
    ),
    "value" in row &&
      h(
        "div.body",
        value(row.value, 200),
        row.shortened && h("span.faint", " … open the turn for the rest"),
      ),
  );
}

export function transcript(episode, { rulings = false } = {}) {
  const list = h("div");
  const more = h("button.plain", { onclick: () => readOn() });
  const foot = h("div.foot");
  const node = h("div.transcript", list, foot);
  const sections = new Map();
  const latest = lane();
  let reading = null;
  let now = {};
  let lastSaying = null;

  const watcher = new IntersectionObserver(
    ([seen]) => seen.isIntersecting && reading.rows < MOST_ROWS && readOn(),
    { root: node, rootMargin: "300px" },
  );

  function restart(tick) {
    reading = { next: { tick, offset: 0 }, first: tick, q: now.q, rows: 0, fresh: true };
    return readOn();
  }

  async function readOn() {
    const mine = reading;
    if (mine.busy || !mine.next) return;
    mine.busy = true;
    node.setAttribute("aria-busy", true);
    const ticks = now.ticks;
    const options = {
      episode,
      ...mine.next,
      limit: PAGE,
      q: mine.q,
      types: rulings ? RULINGS : null,
    };
    const page = await latest("transcript", options).catch((error) => ({ error }));
    mine.busy = false;
    if (mine !== reading) return;
    node.setAttribute("aria-busy", false);
    if (page.error) return fill(foot, empty(page.error.message));
    if (mine.fresh) {
      sections.clear();
      fill(
        list,
        mine.first > 0 && h("div.foot", h("button.plain", { onclick: earlier }, "Earlier")),
      );
      node.scrollTop = 0;
    }
    const { fresh } = mine;
    page.rows.forEach(add);
    Object.assign(mine, {
      next: page.next,
      rows: mine.rows + page.rows.length,
      ticks,
      fresh: false,
    });
    more.textContent = page.next ? `Read on from tick ${number(page.next.tick)}` : "";
    fill(foot, page.next ? more : !mine.rows && empty(nothing()));
    watcher.disconnect();
    if (page.next) watcher.observe(more);
    mark();
    if (fresh && mine.first > 0) node.scrollTop = list.firstChild.offsetHeight;
    if (fresh) revealTurn();
  }

  function earlier() {
    go({
      tick: Math.max(0, reading.first - (sections.size > 3 ? 5 : 1)),
      agent: null,
      message: null,
    });
  }

  function nothing() {
    if (now.q) return "Nothing matches.";
    if (rulings) return "No rejection, failure, spawn, removal or stop.";
    return now.ticks
      ? "Nothing was shown, sent or decided from here on."
      : "No tick has ended yet.";
  }

  function add(row) {
    if (!sections.has(row.tick)) {
      const name =
        row.last > row.tick
          ? `ticks ${number(row.tick)} to ${number(row.last)}`
          : `tick ${number(row.tick)}`;
      const title = h("a", goes({ tick: row.tick, message: null }), name);
      const section = h("section.tick", h("h4", title, row.phase && h("bdi.phase", row.phase)));
      sections.set(row.tick, list.appendChild(section));
    }
    // The same words to several receivers are one entry.
    const saying =
      row.receiver &&
      !row.reply_to &&
      !row.shortened &&
      [row.tick, row.agent, row.kind, inline(row.value)].join("\0");
    const section = sections.get(row.tick);
    if (saying && saying === lastSaying && section.childElementCount > 1) {
      section.lastChild.querySelector(".to").append(", ", h("bdi", row.receiver));
    } else section.append(entry(row));
    lastSaying = saying;
  }

  function mark() {
    for (const it of node.querySelectorAll(".current, .chosen"))
      it.classList.remove("current", "chosen");
    const section = sections.get(now.tick);
    section?.classList.add("current");
    for (const it of section?.querySelectorAll(".entry") ?? []) {
      it.classList.toggle("chosen", it.dataset.agent === state().agent);
    }
  }

  // Brings the tick into view, unless the reader chose it by clicking on what is there.
  function reveal() {
    const section = sections.get(now.tick);
    if (!section) return;
    const [inner, outer] = [section.getBoundingClientRect(), node.getBoundingClientRect()];
    const inView = inner.bottom > outer.top + 40 && inner.top < outer.bottom - 40;
    const clicked = node.matches(":hover") || node.contains(document.activeElement);
    const whole = inner.top >= outer.top && inner.bottom <= outer.bottom;
    if (!whole && !(inView && clicked && state().agent)) node.scrollTop += inner.top - outer.top;
  }

  function revealTurn() {
    const entries = node.querySelectorAll(".chosen");
    const outer = node.getBoundingClientRect();
    const tops = [...entries].map((it) => it.getBoundingClientRect().top - outer.top);
    if (tops.length && !tops.some((top) => top > 0 && top < outer.height - 24))
      node.scrollTop += tops[0] - 80;
  }

  // `entering` says that its tab has just been chosen, which leaves it scrolled to the top.
  async function show(ticks, tick, entering) {
    const before = now;
    now = { ticks, tick, agent: state().agent, q: state().q ?? "" };
    const everywhere = rulings || now.q;
    if (!reading || reading.q !== now.q) return restart(everywhere ? 0 : tick);
    if (!reading.next && reading.ticks < ticks) {
      const last = Math.max(reading.ticks - 1, ...sections.keys());
      reading.next = { tick: last + 1, offset: 0 };
    }
    const { next, first, rows } = reading;
    const moved = entering || tick !== before.tick;
    const isRead = tick >= first && (sections.has(tick) || !next || tick < next.tick);
    const isNear =
      tick >= first && next && !next.offset && tick - next.tick < 10 && rows < MOST_ROWS;
    if (!everywhere && moved && !isRead && (!isNear || reading.busy)) return restart(tick);
    if (next && ((moved && !isRead && !everywhere) || (!more.isConnected && rows < MOST_ROWS)))
      await readOn();
    else if (next && !more.isConnected) fill(foot, fill(more, "Read on"));
    mark();
    if (moved) reveal();
    if (moved || now.agent !== before.agent) revealTurn();
  }
  return { node, show };
}
