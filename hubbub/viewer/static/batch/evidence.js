// One document: each value, with its quote marked in the text around it.

import { h } from "../common/dom.js";
import { plural } from "../common/format.js";
import { closer, empty, facts, pill, section } from "../common/parts.js";
import { goes } from "../common/state.js";
import { text, value } from "../common/value.js";

// The record keeps this many characters on each side of a quote.
const CONTEXT = 160;

function more(side) {
  return side.length >= CONTEXT && "…";
}

const CHECKS = {
  quote: ["only the quote was checked", "plain"],
  nothing: ["read from a picture, unchecked", "warn"],
  person: ["set by a person", "good"],
};

function finding(it, remark) {
  const isFound = it.verified || it.before || it.after;
  const problem =
    it.problem ?? (!it.verified && !it.checked && "The quote is not in the document.");
  const check = !problem && CHECKS[it.checked];
  const source = isFound
    ? h("blockquote", more(it.before), it.before, h("mark", it.quote), it.after, more(it.after))
    : h("blockquote", { class: problem && "unverified" }, it.quote || "No quote was given.");
  return h(
    "div.finding",
    h(
      "header",
      h("div", remark && [pill(remark), " "], value(it.value)),
      it.page != null && (isFound || !problem) && h("span.faint", `page ${it.page}`),
    ),
    it.checked !== "person" && source,
    problem && h("p.verdict", pill("flagged", "bad"), " ", problem),
    check && h("p.verdict", pill(...check)),
  );
}

export function evidence(row, chosen) {
  const findings = (group, name, remark) =>
    Object.hasOwn(group ?? {}, name) && group[name].map((it) => finding(it, remark));
  const isCorrected = (name) => Object.hasOwn(row.corrected ?? {}, name);
  const field = ([name, found]) =>
    h(
      "section.part.field",
      { class: name === chosen && "chosen" },
      h("h3", h("bdi", name)),
      found === null && empty(isCorrected(name) ? "Cleared by a person." : "Not stated."),
      findings(row.evidence, name),
      isCorrected(name) && row.corrected[name].evidence.map((it) => finding(it, "replaced")),
      findings(row.conflicts, name, "also stated"),
      findings(row.withdrawn, name, "withdrawn"),
    );
  const pages = (numbers) => numbers?.length > 0 && numbers.join(", ");
  return [
    h(
      "header",
      h("h2", h("bdi", row.file)),
      pill(row.status),
      closer({ document: null, field: null }),
    ),
    row.status === "pending"
      ? empty("This document is not done yet.")
      : row.reason && h("p.notice", row.reason),
    (row.violations ?? []).map((it) => h("p.notice", it)),
    Object.entries(row.fields ?? {}).map(field),
    Object.keys(row.columns ?? {}).length > 0 && section("Its other columns", value(row.columns)),
    row.summary?.length > 0 &&
      section(
        row.summary_kind === "extractive" ? "Summary, in its own sentences" : "Summary",
        h(
          "ul.points",
          row.summary.map((point) => h("li", text(point))),
        ),
      ),
    row.text
      ? section(
          "Text",
          text(row.text, 4000),
          row.shortened && h("p.note", "The rest is in results.jsonl."),
        )
      : null,
    section(
      "File",
      facts([
        ["format", row.format && [row.format, row.pages > 0 && `, ${plural(row.pages, "page")}`]],
        ["title", row.properties?.title],
        ["author", row.properties?.author],
        ["pages not read", pages(row.unread_pages)],
        ["pages read by OCR", pages(row.ocr_pages)],
        ["pages read by a model", pages(row.vision_pages)],
        ["guessed encoding", row.guessed_encoding],
        ["row", row.row == null ? null : String(row.row)],
        [
          "record",
          row.episode &&
            h("a", goes({ episode: row.episode }, { fresh: true }), "How the agents read it"),
        ],
      ]),
    ),
  ];
}
