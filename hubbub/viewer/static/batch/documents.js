// A document batch as a table: a row for each file, and a column for each field.

import { get } from "../common/api.js";
import { evidence } from "./evidence.js";
import { h, loader } from "../common/dom.js";
import { clip, inline, number, plural } from "../common/format.js";
import {
  batchStats,
  choices,
  empty,
  pager,
  pill,
  problem,
  revealChosen,
  search,
  sideFault,
  stat,
  table,
  wholeNumber,
} from "../common/parts.js";
import { go, goes, state } from "../common/state.js";

const PAGE = 50;
const WITH_RESULT = ["ok", "flagged", "pending"];
const MARKS = {
  flagged: "It failed its check",
  unchecked: "It was read from a picture, and not checked against text",
  corrected: "A person set it",
};

function sum(counts) {
  return counts.reduce((total, [, count]) => total + count, 0);
}

// How many documents gave nothing, by the status or mark that says why.
function fruitless({ statuses, marks }) {
  const counts = Object.entries(statuses).filter(([name]) => !WITH_RESULT.includes(name));
  return marks.no_values ? [...counts, ["no_values", marks.no_values]] : counts;
}

function statusLink([status, count], i) {
  const words = `${number(count)} ${status.replaceAll("_", " ")}`;
  return [i > 0 && ", ", h("a", goes({ status, offset: null, q: null }), words)];
}

function reportLink({ episode, question }, i) {
  const words = h("bdi", clip(question ?? "On the whole batch", 80));
  return [i > 0 && " · ", h("a", goes({ episode }, { fresh: true }), words)];
}

export async function documentsPage(frame) {
  // The header and the table are counted from the same rows, so they cannot disagree.
  const read = () => get("documents", { limit: 1 });
  let batch = await read();
  const notices = h("div");
  const loadNotices = loader(notices);
  const statuses = h("div");
  const list = h("div.sheet");
  const side = h("aside.side", { "aria-label": "Details", tabindex: -1 });
  const [loadStatuses, loadList] = [loader(statuses), loader(list)];
  const loadSide = loader(side, sideFault({ document: null, field: null }));
  const filter = search("Filter by any value");

  function drawStatuses([statuses, marks]) {
    const counts = Object.entries({ ...statuses, ...marks }).sort(([, a], [, b]) => b - a);
    const options = [["", sum(Object.entries(statuses))], ...counts];
    const labelled = options.map(([name, count]) => [
      name,
      [name.replaceAll("_", " ") || "all", " ", h("span.faint", number(count))],
    ]);
    return choices("Status", labelled, state().status ?? "", (status) =>
      go({ status, offset: null }),
    );
  }

  function drawList({ rows, total, fields, columns: carried, provisional }, offset) {
    const cell = (name) => (row) => {
      const found = row.fields?.[name];
      if (found == null) return row.fields && h("span.faint", { title: "not stated" }, "–");
      const words = Array.isArray(found) ? found.map(inline).join("; ") : inline(found);
      const mark = Object.keys(MARKS).find((it) => row[it].includes(name));
      const place = goes({ document: row.file, field: name });
      const attributes = { ...place, class: mark, title: MARKS[mark], tabindex: -1 };
      return h("a.cell", attributes, h("bdi", clip(words, 160)));
    };
    const own = (name) => (row) => h("span.cell", clip(inline(row.columns?.[name] ?? ""), 160));
    const standing = (row) => [
      pill(row.marks.includes("no_values") ? "no_values" : row.status),
      extracted.length > 0 && row.reason && h("small.cell", { title: row.reason }, row.reason),
    ];
    const extracted = rows.some((row) => row.fields) ? fields : [];
    const place = (row) => goes({ document: row.file, field: null });
    const columns = [
      [
        "file",
        (row) => h("a.opens", { ...place(row), "data-key": row.file }, h("bdi", row.file)),
        "file",
      ],
      ["status", standing],
      ["pages", (row) => (row.pages ? number(row.pages) : ""), "num"],
      ...extracted.map(({ name }) => [name, cell(name)]),
      ...carried.map((name) => [name, own(name), "meaning"]),
      ...(extracted.length
        ? []
        : [
            ["format", (row) => row.format],
            ["note", (row) => row.reason, "meaning"],
          ]),
    ];
    return [
      rows.length
        ? table(columns, rows, (row) => ({
            class: "leads",
            "data-file": row.file,
            onclick: place(row).onclick,
          }))
        : empty("No document matches."),
      provisional && h("p.empty", "So far: the batch has not written its results."),
      pager(total, offset, PAGE, (to) => go({ offset: to })),
    ];
  }

  async function update() {
    const { q, status, document: file, field } = state();
    const offset = wholeNumber(state().offset) ?? 0;
    const page = get("documents", { q, status, offset, limit: PAGE });
    filter.sync();
    side.hidden = !file;
    side.classList.toggle("open", Boolean(file));
    loadStatuses([batch.statuses, batch.marks], drawStatuses, status);
    await Promise.all([
      loadList(page, (found) => drawList(found, offset), offset),
      file && loadSide(get("document", { file }), (found) => evidence(found, field), field),
    ]);
    for (const row of list.querySelectorAll("tr.leads"))
      row.classList.toggle("chosen", row.dataset.file === state().document);
    revealChosen(side, JSON.stringify([file, field]));
  }

  function draw() {
    const folder = frame.folder();
    const { statuses, marks, reports } = batch;
    const [total, nothing] = [sum(Object.entries(statuses)), fruitless(batch)];
    const counts = [
      stat("documents", number(total)),
      statuses.pending > 0 && stat("pending", number(statuses.pending)),
      nothing.length > 0 && stat("gave nothing", number(sum(nothing)), { tone: "bad" }),
      marks.flagged > 0 && stat("flagged", number(marks.flagged), { tone: "warn" }),
      marks.unchecked > 0 && stat("unchecked", number(marks.unchecked), { tone: "warn" }),
    ];
    const caveat = nothing.length > 0 && `${number(sum(nothing))} gave nothing`;
    frame.describe(folder, [counts, batchStats(folder)], caveat);
    loadNotices([folder.error, folder.status, nothing, total, reports], ([error, status]) => [
      error && problem(error, status),
      nothing.length > 0 &&
        h(
          "p.notice",
          h("strong", `${number(sum(nothing))} of ${plural(total, "document")} gave nothing: `),
          nothing.map(statusLink),
          ".",
        ),
      reports.length > 0 && h("p.reports", h("span.faint", "Reports: "), reports.map(reportLink)),
    ]);
  }

  async function reread() {
    batch = await read();
  }

  const node = h(
    "main.documents",
    h("div.listing", notices, h("div.heading", statuses, filter.node), list),
    side,
  );
  const keys = { Escape: () => go({ document: null, field: null }) };
  return { node, draw, update, reread, keys };
}
