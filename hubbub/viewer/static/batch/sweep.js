// A sweep's conditions, and the episodes of a sweep or of any other batch.

import { get } from "../common/api.js";
import { fill, h, loader } from "../common/dom.js";
import { clip, costOf, inline, number, plural } from "../common/format.js";
import { intervals } from "./intervals.js";
import {
  batchStats,
  choices,
  colour,
  empty,
  pager,
  pill,
  problem,
  search,
  table,
  wholeNumber,
} from "../common/parts.js";
import { go, goes, state } from "../common/state.js";

const PAGE = 50;
const MEASURES = 4;
const CONDITIONS = 40;
const OUTCOME_COLUMNS = 5;

export async function sweepPage(frame) {
  const read = () =>
    frame.folder().kind === "sweep" ? get("sweep") : { conditions: [], notes: [] };
  let sweep = await read();
  const figures = h("section.part");
  const filters = h("div.filters");
  const list = h("div");
  const [loadFigures, loadFilters, loadList] = [loader(figures), loader(filters), loader(list)];
  const filter = search("Filter episodes");
  const indexOf = (name) => sweep.conditions.findIndex((it) => it.name === name);

  function drawFigures({ conditions, notes, provisional, error }) {
    const measures = [...new Set(conditions.flatMap((it) => Object.keys(it.means)))];
    const all = state().figures === "all";
    const shown = all ? measures : measures.slice(0, MEASURES);
    const drawn = all ? conditions : conditions.slice(0, CONDITIONS);
    const isCut = measures.length > shown.length || conditions.length > drawn.length;
    const whole = `Show all: ${plural(measures.length, "measure")} of ${plural(conditions.length, "condition")}`;
    return [
      error && problem(error, "paused"),
      h("h3", "Conditions"),
      h(
        "div.measures",
        shown.map((name) => intervals(name, drawn)),
      ),
      isCut && h("p.note", h("a", goes({ figures: "all" }), whole)),
      !measures.length
        ? empty("No episode has ended with a number in its outcome.")
        : h(
            "p.note",
            "Means over seeds, with 95% intervals.",
            conditions.length > 1 &&
              " A difference is from the first condition, paired by seed, and bold where its interval leaves out zero.",
          ),
      provisional &&
        h("p.note", "So far: the sweep has not ended, and episodes that end early count first."),
      notes.map((note) => h("p.note", note)),
    ];
  }

  function drawFilters([names, condition, status]) {
    const onchange = (event) => go({ condition: event.target.value, offset: null });
    const statuses = [
      "finished",
      "failed",
      frame.folder().status === "running" ? "running" : "paused",
    ];
    return [
      names.length > 1 &&
        h(
          "select",
          { "aria-label": "Condition", "data-key": "condition", onchange },
          h("option", { value: "" }, "every condition"),
          names.map((name) => h("option", { value: name, selected: name === condition }, name)),
        ),
      choices("Status", [["", "all"], ...statuses.map((it) => [it, it])], status, (it) =>
        go({ status: it, offset: null }),
      ),
    ];
  }

  function drawList({ rows, total }, offset) {
    if (!rows.length) return empty("No episode matches.");
    const isScalar = (it) => it === null || typeof it !== "object";
    const named = rows.flatMap((row) => (isScalar(row.outcome) ? [] : Object.entries(row.outcome)));
    const keys = [...new Set(named.filter(([, it]) => isScalar(it)).map(([key]) => key))].slice(
      0,
      OUTCOME_COLUMNS,
    );
    const cell = (it) =>
      typeof it === "number" ? number(it) : it == null ? "" : clip(inline(it), 90);
    const place = (row) => goes({ episode: row.id }, { fresh: true });
    const condition = (row) =>
      h(
        "span.swatch",
        { style: { "--line": colour(Math.max(0, indexOf(row.condition))) } },
        h("bdi", row.condition),
      );
    const columns = [
      [
        "episode",
        (row) => h("a.opens", { ...place(row), "data-key": row.id }, h("code", row.id.slice(0, 8))),
        "tight",
      ],
      rows[0].condition === null
        ? ["parameters", (row) => cell(row.params)]
        : ["condition", condition],
      ["seed", (row) => String(row.seed), "num"],
      [
        "status",
        (row) => [
          pill(row.status),
          row.failures > 0 && pill(`${number(row.failures)} failed steps`, "bad"),
        ],
      ],
      ["ticks", (row) => number(row.ticks), "num"],
      ...(keys.length
        ? keys.map((key) => [
            key,
            (row) => cell(row.outcome?.[key]),
            named.some(([k, it]) => k === key && typeof it === "number") && "num",
          ])
        : [["outcome", (row) => cell(row.outcome)]]),
      ["cost", (row) => costOf(row), "num"],
      ["ended by", (row) => cell(row.reason), "meaning"],
    ];
    return [
      table(columns, rows, (row) => ({ class: "leads", onclick: place(row).onclick })),
      pager(total, offset, PAGE, (to) => go({ offset: to })),
    ];
  }

  function update() {
    const { q, status = "", condition } = state();
    const offset = wholeNumber(state().offset) ?? 0;
    filter.sync();
    figures.hidden = frame.folder().kind !== "sweep";
    loadFigures(sweep, drawFigures, state().figures);
    loadFilters(
      [sweep.conditions.map((it) => it.name), condition, status],
      drawFilters,
      frame.folder().status,
    );
    loadList(
      get("episodes", { q, status, condition, offset, limit: PAGE }),
      (page) => drawList(page, offset),
      offset,
    );
  }

  const draw = () => frame.describe(frame.folder(), batchStats(frame.folder(), "episodes"));
  async function refresh() {
    sweep = await read();
    draw();
    update();
  }
  const episodes = h(
    "section.part",
    h("div.heading", h("h3", "Episodes"), h("div.filters", filters, filter.node)),
    list,
  );
  return { node: fill(h("main.sweep"), figures, episodes), draw, update, refresh };
}
