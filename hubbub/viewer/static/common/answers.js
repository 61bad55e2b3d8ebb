// The answers to a folder's surveys, and its judges' scores: of one episode, or of all.

import { get } from "./api.js";
import { h, loader } from "./dom.js";
import { number } from "./format.js";
import { choices, empty, pager, pill, table, who } from "./parts.js";
import { goes } from "./state.js";
import { text, value } from "./value.js";

const PAGE = 25;

export function answers(folder, episode) {
  const node = h("section.part.answers");
  const load = loader(node);
  let at = { id: null, offset: 0 };

  function draw(page, inquiry) {
    const options = folder().inquiries.map((it) => [
      it.id,
      [h("span.faint", it.kind), " ", it.name],
    ]);
    const questions = Object.entries(inquiry.questions);
    return [
      h(
        "div.heading",
        h("h3", "Surveys and scores"),
        choices("Survey or score", options, inquiry.id, (id) => show({ id, offset: 0 })),
      ),
      questions.map(([key, asked]) =>
        h("p.question", questions.length > 1 && h("span.key", key, " "), text(asked)),
      ),
      page.rows.length
        ? table(columns(page.rows, episode, questions.length !== 1), page.rows)
        : empty("It has no answer here."),
      pager(page.total, at.offset, PAGE, (offset) => show({ ...at, offset })),
      h("p.note", "For its prompts and its cost, view the folder ", h("code", inquiry.id), "."),
    ];
  }

  function show(next = at) {
    const { inquiries } = folder();
    const inquiry = inquiries.find((it) => it.id === next.id) ?? inquiries[0];
    at = next;
    node.hidden = !inquiry;
    if (!inquiry) return;
    const page = get("answers", { inquiry: inquiry.id, episode, offset: at.offset, limit: PAGE });
    return load(page, (found) => draw(found, inquiry), [inquiries, at]);
  }
  return { node, show: () => show() };
}

function columns(rows, episode, namesQuestions) {
  const has = (key) => rows.some((row) => row[key] != null);
  // A survey after T ticks follows the turn in tick T - 1.
  const turn = (row) => {
    const place = { tick: row.tick ?? Math.max(0, row.at - 1), agent: row.agent };
    const link = episode
      ? goes({ ...place, message: row.message })
      : goes({ episode: row.episode, ...place, message: row.message }, { fresh: true });
    return h("a", link, who(row.agent));
  };
  const source = (row) => h("a", goes({ episode: row.episode }, { fresh: true }), row.condition);
  const answer = (row) => (row.error ? [pill("failed"), " ", text(row.error)] : value(row.answer));
  return [
    !episode && ["condition", source],
    !episode && ["seed", (row) => String(row.seed), "num"],
    has("agent") && ["agent", turn],
    has("at") && ["after ticks", (row) => number(row.at), "num"],
    has("tick") && ["tick", (row) => number(row.tick), "num"],
    has("question") && namesQuestions && ["question", (row) => row.question],
    has("payload") && ["message", (row) => value(row.payload), "prose"],
    ["answer", answer, "prose"],
    ["by", (row) => h("span.faint", row.model)],
  ].filter(Boolean);
}
