// Who is waiting on what, and for how long.

import { fill, h } from "./dom.js";
import { duration, number } from "./format.js";
import { who } from "./parts.js";
import { goes } from "./state.js";

export function waiting() {
  const node = h("section.waiting", { "aria-label": "Waiting", hidden: true });
  let listed = null;

  function show(folder, episode) {
    const here = (rows) => rows.filter((row) => !episode || row.episode === episode);
    const rows = [...here(folder.waiting), ...here(folder.was_waiting), ...here(folder.processing)];
    const unnamed = episode && folder.kind !== "run" ? 0 : folder.waiting_count - folder.waiting.length;
    // It stays through a live run, so that the page does not jump between calls.
    node.hidden = !rows.length && !folder.killed && folder.status !== "running";
    const key = JSON.stringify([rows.map((row) => [row.episode, row.agent, row.on, row.tick]), unnamed, folder.killed]);
    if (key !== listed) {
      const item = (row) => {
        const place = { episode: folder.kind === "run" ? null : row.episode, tick: row.tick, agent: row.on && row.agent };
        const verb = folder.was_waiting.includes(row) ? "was waiting on" : "waits on";
        return h("li", h("a", goes(place, { fresh: true }), who(row.agent)), " ",
          row.on ? [h("span.faint", verb), " ", h("bdi", row.on)] : h("span.faint", "is in its own code"), " ", h("time"));
      };
      fill(node, h("h3", folder.killed ? "Killed" : "Now"),
        h("ul", rows.map(item)),
        unnamed > 0 && h("span.faint", `and ${number(unnamed)} more`),
        !rows.length && h("span.faint", folder.killed ? "Its process ended without a word. Go on with hubbub resume." : "Nobody is waiting."));
    }
    listed = key;
    node.querySelectorAll("time").forEach((it, i) => {
      it.textContent = rows[i].waited_s === undefined ? "" : `for ${duration(rows[i].waited_s)}`;
    });
  }
  return { node, show };
}
