// Who is waiting on what, and for how long. Those who wait on the same thing share a line.

import { fill, h } from "./dom.js";
import { duration, number } from "./format.js";
import { who } from "./parts.js";
import { goes } from "./state.js";

const NAMED = 8;

export function waiting() {
  const node = h("section.waiting", { "aria-label": "Waiting", hidden: true });
  let listed = null;

  function show(folder, episode) {
    const rows = [...folder.waiting, ...folder.was_waiting, ...folder.processing].filter(
      (row) => !episode || row.episode === episode,
    );
    const groups = [...Map.groupBy(rows, (row) => row.on).values()];
    const isWhole = !episode || folder.kind === "run";
    const unnamed = isWhole ? folder.waiting_count - folder.waiting.length : 0;
    // It stays through a live run, so that the page does not jump between calls.
    node.hidden = !rows.length && !folder.killed && folder.status !== "running";
    const key = JSON.stringify([
      rows.map((it) => [it.episode, it.agent, it.on, it.tick]),
      unnamed,
      folder.killed,
    ]);
    if (key !== listed) {
      fill(
        node,
        h("h3", folder.killed ? "Killed" : "Now"),
        h(
          "ul",
          groups.map((group) => line(group, folder)),
        ),
        unnamed > 0 && h("span.faint", `and ${number(unnamed)} more`),
        (folder.killed || !rows.length) &&
          h("span.faint", folder.killed ? "Go on with hubbub resume." : "Nobody is waiting."),
      );
    }
    listed = key;
    node.querySelectorAll("time").forEach((time, i) => {
      const [longest, ...others] = groups[i];
      const known = longest.waited_s !== undefined;
      time.textContent = known
        ? `for ${others.length ? "up to " : ""}${duration(longest.waited_s)}`
        : "";
    });
  }
  return { node, show };
}

function line(group, folder) {
  const [{ on }, several] = [group[0], Number(group.length > 1)];
  const name = (row) => {
    const place = {
      episode: folder.kind === "run" ? null : row.episode,
      tick: row.tick,
      agent: on && row.agent,
    };
    return h("a", goes(place, { fresh: true }), who(row.agent));
  };
  const verbs = !on
    ? ["is in its own code", "are in their own code"]
    : folder.was_waiting.includes(group[0])
      ? ["was waiting on", "were waiting on"]
      : ["waits on", "wait on"];
  const rest = group.length > NAMED ? `and ${group.length - NAMED} more ` : "";
  return h(
    "li",
    group.slice(0, NAMED).map((row) => [name(row), " "]),
    h("span.faint", rest, verbs[several]),
    " ",
    h("bdi", on),
    " ",
    h("time"),
  );
}
