// A document batch as a table: a row for each file, and a column for each field.

import { get } from "../common/api.js";
import { evidence } from "./evidence.js";
import { h, loader } from "../common/dom.js";
import { clip, inline, number } from "../common/format.js";
import {
  batchStats,
  choices,
  empty,
  pager,
  pill,
  revealChosen,
  search,
  sideFault,
  table,
  wholeNumber,
} from "../common/parts.js";
import { go, goes, state } from "../common/state.js";

const PAGE = 50;

export function documentsPage(frame) {
  const statuses = h("div");
  const list = h("div.sheet");
  const side = h("aside.side", { "aria-label": "Details", tabindex: -1 });
  const [loadStatuses, loadList] = [loader(statuses), loader(list)];
  const loadSide = loader(side, sideFault({ document: null, field: null }));
  const filter = search("Filter by any value");

  function drawStatuses(counts) {
    const total = Object.values(counts).reduce((sum, count) => sum + count, 0);
    const options = [["", total], ...Object.entries(counts).sort(([, a], [, b]) => b - a)];
    const labelled = options.map(([name, count]) => [
      name,
      [name.replaceAll("_", " ") || "all", " ", h("span.faint", number(count))],
    ]);
    return choices("Status", labelled, state().status ?? "", (status) =>
      go({ status, offset: null }),
    );
  }

  function drawList({ rows, total, fields, provisional }, offset) {
    const cell = (name) => (row) => {
      const found = row.fields?.[name];
      if (found == null) return row.fields && h("span.faint", { title: "not stated" }, "–");
      const words = Array.isArray(found) ? found.map(inline).join("; ") : inline(found);
      const flagged = row.flagged.includes(name);
      const place = {
        ...goes({ document: row.file, field: name }),
        title: flagged && "Its quote is not in the source",
      };
      return h(
        "a.cell",
        { ...place, class: flagged && "flagged", tabindex: -1 },
        h("bdi", clip(words, 160)),
      );
    };
    const extracted = rows.some((row) => row.fields) ? fields : [];
    const place = (row) => goes({ document: row.file, field: null });
    const columns = [
      [
        "file",
        (row) => h("a.opens", { ...place(row), "data-key": row.file }, h("bdi", row.file)),
        "file",
      ],
      ["status", (row) => pill(row.status)],
      ["pages", (row) => (row.pages ? number(row.pages) : ""), "num"],
      ...extracted.map(({ name }) => [name, cell(name)]),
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
      provisional &&
        h(
          "p.empty",
          "So far: the batch has not ended, and lists only the documents that it has begun.",
        ),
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
    loadStatuses(
      page.then((found) => found.statuses),
      drawStatuses,
      status,
    );
    await Promise.all([
      loadList(page, (found) => drawList(found, offset), offset),
      file && loadSide(get("document", { file }), (found) => evidence(found, field), field),
    ]);
    for (const row of list.querySelectorAll("tr.leads"))
      row.classList.toggle("chosen", row.dataset.file === state().document);
    revealChosen(side, JSON.stringify([file, field]));
  }

  const draw = () =>
    frame.describe(frame.folder(), batchStats(frame.folder(), "distinct documents"));
  const refresh = () => {
    draw();
    return update();
  };
  const node = h(
    "main.documents",
    h("div.listing", h("div.heading", statuses, filter.node), list),
    side,
  );
  return {
    node,
    draw,
    update,
    refresh,
    keys: { Escape: () => go({ document: null, field: null }) },
  };
}
