// The search box, and the filters by agent, phase and topic.

import { fill, h } from "../common/dom.js";
import { search } from "../common/parts.js";
import { state } from "../common/state.js";

const HOW = "Several with commas. * stands for any text.";

function filter(label, key) {
  const box = search(label, key);
  const list = h("datalist", { id: `choices-${key}` });
  box.node.setAttribute("list", list.id);
  box.node.title = HOW;
  const offer = (names) => {
    const known = JSON.stringify(names);
    if (list.dataset.shows === known) return;
    list.dataset.shows = known;
    fill(
      list,
      names.map((value) => h("option", { value })),
    );
  };
  return { ...box, list, offer };
}

export function filters() {
  const words = search("Search from this tick");
  const boxes = [filter("Agent", "by"), filter("Phase", "phase"), filter("Topic", "topic")];
  const [agent, phase, topic] = boxes;
  return {
    node: h(
      "div.filterbar",
      { role: "search" },
      words.node,
      boxes.map((it) => [it.node, it.list]),
    ),
    sync: () => [words, ...boxes].forEach((it) => it.sync()),
    offerTopics: topic.offer,
    offer(names, series) {
      agent.offer([...names, "arbiter"]);
      phase.offer(series.phases);
      phase.node.hidden = !series.phases.length && !state().phase;
      topic.node.hidden = !series.points.some((it) => it.messages) && !state().topic;
    },
  };
}
