// What stands beside the transcript until a turn is chosen: the outcome and the set-up.

import { h } from "../common/dom.js";
import { duration, number } from "../common/format.js";
import { facts, section } from "../common/parts.js";
import { value } from "../common/value.js";

export function about(episode) {
  const segment = (it) =>
    h(
      "div",
      `${it.model ?? "no model"}, seed ${it.seed}`,
      episode.segments.length > 1 && ` from tick ${number(it.first_tick)}`,
      it.intervention && `, with ${it.intervention}`,
    );
  return [
    h(
      "p.hint",
      "Choose a decision or a message to see the view, inbox, prompt and reply behind it.",
    ),
    episode.status === "finished" &&
      section(
        "Outcome",
        value(episode.outcome),
        episode.shortened && h("p.note", "This is only its start. hubbub show prints all of it."),
      ),
    Object.keys(episode.scores).length > 0 &&
      section(
        "Scores",
        value(episode.scores),
        episode.score_notes.map((it) => h("p.note", it)),
      ),
    Object.keys(episode.params).length > 0 && section("Parameters", value(episode.params)),
    section(
      "Record",
      facts([
        ["stopped by", episode.reason],
        ["played with", episode.segments.map(segment)],
        ["forked at", episode.forked_at === null ? null : `tick ${number(episode.forked_at)}`],
        [
          "time",
          episode.timing.run_s > 0 &&
            `${duration(episode.timing.run_s)}, after ${duration(episode.timing.setup_s)} of set-up`,
        ],
        ["episode", h("code", episode.id)],
        ["digest", episode.digest && h("code", episode.digest)],
      ]),
    ),
  ];
}
