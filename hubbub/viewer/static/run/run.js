// The page of one episode: it lays out the parts, and keeps them on the same tick.

import { answers } from "../common/answers.js";
import { get, lane } from "../common/api.js";
import { fill, h, loader } from "../common/dom.js";
import { moment, number } from "../common/format.js";
import {
  problem,
  revealChosen,
  setNames,
  sideFault,
  stat,
  usageStats,
  wholeNumber,
} from "../common/parts.js";
import { go, state } from "../common/state.js";
import { about } from "./about.js";
import { charts } from "./charts.js";
import { cost } from "./cost.js";
import { filters } from "./filters.js";
import { graph } from "./graph.js";
import { scrubber } from "./scrubber.js";
import { spans } from "./spans.js";
import { transcript } from "./transcript.js";
import { turn } from "./turn.js";
import { world } from "./world.js";

const KEYS = { w: "world", 1: "transcript", 2: "rulings", 3: "spans", 4: "cost", s: "surveys" };

export async function runPage(id, frame) {
  const read = () => Promise.all([get("episode", { episode: id }), get("series", { episode: id })]);
  let [episode, series] = await read();
  // With no tick in the address, a run that has been seen to go on stays on its newest.
  let follows = episode.status === "running";
  let hasPictures = episode.pictures.length > 0;

  const lastTick = () => Math.max(0, series.ticks - 1);
  const tick = () => Math.min(lastTick(), wholeNumber(state().tick) ?? (follows ? Infinity : 0));
  const move = (to) => go({ tick: to, message: null }, { replace: true });

  const timeline = scrubber(move);
  const metrics = charts(move);
  const filter = filters();
  const talk = graph(episode.id, filter.offerTopics);
  const panels = {
    world: world(episode.id, () => episode.pictures),
    transcript: transcript(episode.id),
    rulings: transcript(episode.id, { rulings: true }),
    spans: spans(episode.id),
    cost: cost(() => episode),
    surveys: answers(frame.folder, episode.id),
  };
  const names = Object.keys(panels);
  const tabs = names.map((name) =>
    h(
      "button",
      { role: "tab", onclick: () => go({ tab: name }) },
      name[0].toUpperCase() + name.slice(1),
    ),
  );
  const isOffered = (name) =>
    ({ world: hasPictures, surveys: frame.folder().inquiries.length > 0 })[name] ?? true;
  // A tab that turns up later does not take the place of the one that is being read.
  let firstTab = null;
  const follow = h(
    "button.plain.follow",
    { onclick: () => go({ tick: null, agent: null, message: null }) },
    "Follow live",
  );
  const notices = h("div");
  const loadNotices = loader(notices);
  const panel = h("div.panel", { role: "tabpanel" });
  const side = h("aside.side", { "aria-label": "Details", tabindex: -1 });
  const loadSide = loader(side, sideFault({ agent: null, message: null }));
  const [latestTick, latestTurn] = [lane(), lane()];
  timeline.node.append(follow);

  function draw() {
    setNames(episode.names);
    frame.describe(episode, [
      stat("ticks", number(episode.ticks)),
      stat("agents", number(episode.agents)),
      stat("messages", number(series.points.reduce((sum, point) => sum + point.messages, 0))),
      usageStats(episode.usage, episode.validity),
      episode.failures > 0 && stat("failures", number(episode.failures), { tone: "bad" }),
    ]);
    filter.offer(episode.names, series);
    loadNotices(
      [episode.error ?? (episode.status === "paused" && frame.folder().error), episode.status],
      ([error, status]) => error && status !== "running" && problem(error, status),
    );
    timeline.draw(series);
    metrics.draw(series);
  }

  function update() {
    const { agent, message } = state();
    const now = tick();
    hasPictures ||= episode.pictures.length > 0;
    if (series.ticks) firstTab ??= names.find(isOffered);
    const asked = state().tab;
    const tab = names.includes(asked) && isOffered(asked) ? asked : (firstTab ?? "transcript");
    tabs.forEach((button, i) => {
      button.setAttribute("aria-selected", names[i] === tab);
      button.hidden = !isOffered(names[i]);
    });
    node.classList.toggle("spatial", firstTab === "world");
    const entering = panel.firstChild !== panels[tab].node;
    if (entering) fill(panel, panels[tab].node);
    filter.node.hidden = !["transcript", "rulings"].includes(tab);
    filter.sync();
    follow.hidden = !(episode.status === "running" && state().tick);
    timeline.show(now);
    const shown = panels[tab].show(series.ticks, now, entering);
    talk.show(series.ticks, now, agent);
    if (series.ticks) {
      latestTick("tick", { episode: episode.id, tick: now })
        .catch(() => ({ tick: now }))
        .then((found) => {
          if (now !== tick()) return;
          timeline.show(now, moment(found));
          metrics.show(found);
          if (hasPictures || !found.pictures?.length) return;
          hasPictures = true;
          update();
        });
    }
    side.classList.toggle("open", Boolean(agent));
    // A turn may be of the tick under way, which the timeline does not have yet.
    const where = { episode: episode.id, tick: wholeNumber(state().tick) ?? now, agent };
    const place = JSON.stringify(agent ? [where, message] : null);
    const drawn = agent
      ? loadSide(latestTurn("turn", where), (found) => turn(episode.id, found, message), place)
      : loadSide(episode, about);
    return Promise.all([shown, drawn.then(() => revealChosen(side, place))]);
  }

  async function reread() {
    const [wasIdle, ticks] = [episode.status !== "running", series.ticks];
    const wasAtEnd = wholeNumber(state().tick) === lastTick() && !state().agent;
    [episode, series] = await read();
    // A short resume may begin and end between two looks.
    const resumed = wasIdle && (episode.status === "running" || series.ticks > ticks);
    follows ||= resumed;
    if (resumed && wasAtEnd && node.isConnected) move(null);
  }

  function keep() {
    const kept = [panels.transcript.keep(), panels.rulings.keep()];
    return () => kept.forEach((bringBack) => bringBack());
  }

  const keys = {
    ArrowLeft: (event) => timeline.step(event.shiftKey ? -10 : -1),
    ArrowRight: (event) => timeline.step(event.shiftKey ? 10 : 1),
    Home: () => move(0),
    End: () => move(lastTick()),
    " ": timeline.toggle,
    Escape: () => go({ agent: null, message: null }),
    ...Object.fromEntries(
      Object.entries(KEYS).map(([key, tab]) => [key, () => isOffered(tab) && go({ tab })]),
    ),
  };
  const node = h(
    "main.run",
    notices,
    timeline.node,
    h(
      "div.columns",
      h("div.figures", metrics.node, talk.node),
      h("div.middle", h("div.tabs", { role: "tablist" }, tabs), filter.node, panel),
      side,
    ),
  );
  return { node, episode: episode.id, draw, update, reread, keep, keys, close: timeline.stop };
}
