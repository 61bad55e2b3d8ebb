// A sweep's conditions, and the episodes of a sweep or of any other batch.

import { answers } from "../common/answers.js";
import { get } from "../common/api.js";
import { h, loader } from "../common/dom.js";
import { costOf, inline, number, plural, shorten } from "../common/format.js";
import { measure } from "./intervals.js";
import {
  batchStats,
  choices,
  colour,
  empty,
  figure,
  pager,
  pill,
  problem,
  search,
  stat,
  table,
  wholeNumber,
} from "../common/parts.js";
import { go, goes, state } from "../common/state.js";

const PAGE = 50;
const MEASURES = 4;
const CONDITIONS = 40;
const OUTCOME_COLUMNS = 5;

export async function sweepPage(frame) {
  const isSweep = frame.folder().kind === "sweep";
  const read = (baseline) => (isSweep ? get("sweep", { baseline }) : { conditions: [] });
  let sweep = await read();
  let chosen = Object.create(null);
  const notices = h("div");
  const loadNotices = loader(notices);
  const inquiries = answers(frame.folder);
  const figures = h("section.part");
  const filters = h("div.filters");
  const list = h("div");
  const [loadFigures, loadFilters, loadList] = [loader(figures), loader(filters), loader(list)];
  const filter = search("Filter episodes");
  const indexOf = (name) => sweep.conditions.findIndex((it) => it.name === name);

  function drawFigures(found) {
    const { conditions, notes, provisional, baseline, effects } = found;
    const measures = [...new Set(conditions.flatMap((it) => Object.keys(it.means)))];
    const all = state().figures === "all";
    const shown = all ? measures : measures.slice(0, MEASURES);
    const drawn = all ? conditions : conditions.slice(0, CONDITIONS);
    const isCut = measures.length > shown.length || conditions.length > drawn.length;
    const whole = `Show all: ${plural(measures.length, "measure")} of ${plural(conditions.length, "condition")}`;
    const isFactorial = Object.keys(effects).length > 0;
    const onchange = (event) => go({ baseline: event.target.value });
    const chooser = h(
      "select",
      { "aria-label": "Baseline", "data-key": "baseline", onchange },
      conditions.map(({ name }) => h("option", { value: name, selected: name === baseline }, name)),
    );
    return [
      h(
        "div.heading",
        h("h3", isFactorial ? "Effects and conditions" : "Conditions"),
        conditions.length > 1 && h("label.filters", h("span.faint", "Baseline"), chooser),
      ),
      h(
        "div.measures",
        shown.map((name) => measure(name, drawn, found)),
      ),
      isCut && h("p.note", h("a", goes({ figures: "all" }), whole)),
      !measures.length
        ? empty("No episode has ended with a number in its outcome.")
        : h(
            "p.note",
            "Means over seeds, with 95% intervals.",
            isFactorial &&
              " A main effect is averaged over the other factors, and an interaction is a difference of differences. A condition's own difference is from the baseline alone.",
            conditions.length > 1 &&
              " Differences are paired by seed, and bold where the interval leaves out zero. An adjusted interval allows for all the comparisons made.",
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
    const words = (it) => h("span", { title: it.length > 90 && it }, shorten(it, 90));
    const cell = (it) =>
      typeof it === "number" ? figure(it) : it == null ? "" : words(inline(it));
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
    figures.hidden = !isSweep;
    const { baseline } = state();
    const compared = baseline ? (chosen[baseline] ??= read(baseline)) : sweep;
    const fallBack = (error) => ({ ...sweep, notes: [error.message, ...sweep.notes] });
    loadFilters(
      [sweep.conditions.map((it) => it.name), condition, status],
      drawFilters,
      frame.folder().status,
    );
    const page = get("episodes", { q, status, condition, offset, limit: PAGE });
    return Promise.all([
      isSweep &&
        loadFigures(Promise.resolve(compared).catch(fallBack), drawFigures, state().figures),
      loadList(page, (found) => drawList(found, offset), offset),
      inquiries.show(),
    ]);
  }

  function draw() {
    const folder = frame.folder();
    const { total, paused, failed } = folder.episodes;
    const counts = [
      stat("episodes", number(total)),
      paused > 0 && stat("not ended", number(paused)),
      failed > 0 && stat("failed", number(failed), { tone: "bad" }),
    ];
    const caveat = failed > 0 && failed < total && `${number(failed)} failed`;
    frame.describe(folder, [counts, batchStats(folder)], caveat);
    loadNotices(
      [folder.error, folder.status],
      ([error, status]) => error && problem(error, status),
    );
  }

  async function reread() {
    [sweep, chosen] = [await read(), Object.create(null)];
  }

  const episodes = h(
    "section.part.episodes",
    h("div.heading", h("h3", "Episodes"), h("div.filters", filters, filter.node)),
    list,
  );
  const node = h("main", notices, h("div.sweep", figures, episodes, inquiries.node));
  return { node, draw, update, reread };
}
