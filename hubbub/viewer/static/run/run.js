// The page of one episode: it lays out the parts, and keeps them on the same tick.

import { about } from "./about.js";
import { get, lane } from "../common/api.js";
import { charts } from "./charts.js";
import { cost } from "./cost.js";
import { fill, h, loader } from "../common/dom.js";
import { number } from "../common/format.js";
import { graph } from "./graph.js";
import {
  problem,
  revealChosen,
  search,
  setNames,
  sideFault,
  stat,
  usageStats,
  wholeNumber,
} from "../common/parts.js";
import { scrubber } from "./scrubber.js";
import { spans } from "./spans.js";
import { go, state } from "../common/state.js";
import { transcript } from "./transcript.js";
import { turn } from "./turn.js";

export async function runPage(id, frame) {
  const read = () => Promise.all([get("episode", { episode: id }), get("series", { episode: id })]);
  let [episode, series] = await read();
  // With no tick in the address, a run that was live when opened stays on its newest.
  const follows = episode.status === "running";

  const lastTick = () => Math.max(0, series.ticks - 1);
  const tick = () => Math.min(lastTick(), wholeNumber(state().tick) ?? (follows ? Infinity : 0));
  const move = (to) => go({ tick: to, message: null }, { replace: true });

  const timeline = scrubber(move);
  const metrics = charts(move);
  const talk = graph(episode.id);
  const panels = {
    transcript: transcript(episode.id),
    rulings: transcript(episode.id, { rulings: true }),
    spans: spans(episode.id),
    cost: cost(() => episode),
  };
  const names = Object.keys(panels);
  const tabs = names.map((name) =>
    h(
      "button",
      { role: "tab", onclick: () => go({ tab: name }) },
      name[0].toUpperCase() + name.slice(1),
    ),
  );
  const filter = search("Search all ticks");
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
    loadNotices(
      [episode.error, episode.status],
      ([error, status]) => error && status !== "running" && problem(error, status),
    );
    timeline.draw(series);
    metrics.draw(series);
  }

  function update() {
    const { agent, message } = state();
    const now = tick();
    const tab = names.includes(state().tab) ? state().tab : names[0];
    tabs.forEach((button, i) => button.setAttribute("aria-selected", names[i] === tab));
    const entering = panel.firstChild !== panels[tab].node;
    if (entering) fill(panel, panels[tab].node);
    filter.node.hidden = !["transcript", "rulings"].includes(tab);
    filter.sync();
    follow.hidden = !(follows && episode.status === "running" && state().tick);
    timeline.show(now);
    panels[tab].show(series.ticks, now, entering);
    talk.show(series.ticks, now, agent);
    if (series.ticks) {
      latestTick("tick", { episode: episode.id, tick: now })
        .catch(() => ({ tick: now }))
        .then((found) => {
          if (now !== tick()) return;
          timeline.show(now, found.phase ?? null);
          metrics.show(found);
        });
    }
    side.classList.toggle("open", Boolean(agent));
    // A turn may be of the tick under way, which the timeline does not have yet.
    const where = { episode: episode.id, tick: wholeNumber(state().tick) ?? now, agent };
    const place = JSON.stringify(agent ? [where, message] : null);
    const drawn = agent
      ? loadSide(latestTurn("turn", where), (found) => turn(episode.id, found, message), place)
      : loadSide(episode, about);
    drawn.then(() => revealChosen(side, place));
  }

  async function refresh() {
    [episode, series] = await read();
    draw();
    update();
  }

  const keys = {
    ArrowLeft: (event) => timeline.step(event.shiftKey ? -10 : -1),
    ArrowRight: (event) => timeline.step(event.shiftKey ? 10 : 1),
    Home: () => move(0),
    End: () => move(lastTick()),
    " ": timeline.toggle,
    Escape: () => go({ agent: null, message: null }),
    ...Object.fromEntries(names.map((name, i) => [i + 1, () => go({ tab: name })])),
  };
  const node = h(
    "main.run",
    notices,
    timeline.node,
    h(
      "div.columns",
      h("div.figures", metrics.node, talk.node),
      h("div.middle", h("div.tabs", h("div", { role: "tablist" }, tabs), filter.node), panel),
      side,
    ),
  );
  return { node, episode: episode.id, draw, update, refresh, keys, close: timeline.stop };
}
