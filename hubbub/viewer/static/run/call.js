// One ask or tool call of a turn: what was sent, and what came back.

import { get } from "../common/api.js";
import { h } from "../common/dom.js";
import { costOf, duration, number, plural } from "../common/format.js";
import { pill } from "../common/parts.js";
import { text, value } from "../common/value.js";

function said(title, ...content) {
  return h("div.said", { class: title === "reply" && "reply" }, h("h5", title), content);
}

export function freeAsk(ask) {
  return h(
    "div.call",
    h("header", pill(ask.source), h("span.faint", "no model saw this prompt")),
    said("prompt", text(ask.prompt)),
    said("reply", text(ask.answer)),
  );
}

function toolUses(uses) {
  return (uses ?? []).map((use) => h("div", h("code", use.name), " ", value(use.arguments)));
}

function image({ id, width, height }) {
  const size = `${number(width)} by ${number(height)} pixels`;
  const onclick = () => node.classList.toggle("large");
  const node = h("button.image", { title: "Enlarge", onclick }, h("span.faint", size));
  get("image", { id }).then(
    ({ media_type, data, scaled }) => {
      const source = `data:${media_type};base64,${data}`;
      node.prepend(h("img", { src: source, alt: "An image that the model was shown" }));
      if (scaled) node.lastChild.append(", smaller in this file");
    },
    (error) => node.lastChild.append(`. ${error.message}`),
  );
  return node;
}

function entry(it, title = it.role) {
  const results = (it.tool_results ?? []).map((result) =>
    h("div", result.is_error && pill("error"), value(result.content)),
  );
  return said(
    results.length ? "tool results" : title,
    it.text ? text(it.text) : null,
    it.images && h("div.images", it.images.map(image)),
    toolUses(it.tool_calls),
    results,
  );
}

// Its content is built when it is first opened: a context may have thousands of entries.
function folded(title, content) {
  const node = h("details", h("summary", title));
  node.addEventListener("toggle", () => node.append(h("div", content())), { once: true });
  return node;
}

export function call(it) {
  const fault =
    it.fault && said("fault", pill(it.fault, "bad"), " ", it.message && text(it.message));
  const attempts = it.attempts > 1 && `${it.attempts} attempts`;
  if (it.kind !== "model") {
    return h(
      "div.call",
      h(
        "header",
        h("b", it.name),
        h("span.faint", ["tool", duration(it.seconds), attempts].filter(Boolean).join(" · ")),
      ),
      said("arguments", value(it.arguments)),
      fault || said("result", it.result ? value(it.value) : h("span.faint", "not known")),
    );
  }
  const { system, entries, schema, tools } = it.request;
  if (it.purpose === "embed") {
    const figures = [`${plural(entries.length, "text")} embedded`, costOf(it), attempts];
    return h(
      "div.call",
      h("header", h("b", it.name), h("span.faint", figures.filter(Boolean).join(" · "))),
      folded("The texts", () => entries.map((one) => entry(one, "text"))),
      fault,
    );
  }
  const reply = it.result?.reply;
  const earlier = entries.slice(0, -1);
  const figures = [
    `${number(it.input_tokens)} → ${number(it.output_tokens)} tokens`,
    costOf(it),
    duration(it.seconds),
    attempts,
  ];
  const before = [
    system && "system prompt",
    earlier.length && `${earlier.length} earlier`,
    schema && "schema",
    tools && "tools",
  ];
  return h(
    "div.call",
    h(
      "header",
      h("b", it.name),
      ["repair", "summary"].includes(it.purpose) && pill(it.purpose),
      it.result?.degraded && pill("degraded"),
      reply?.interpreted && pill("interpreted"),
      reply?.stop === "refusal" &&
        pill(`refused${reply.category ? `: ${reply.category}` : ""}`, "bad"),
      it.above != null && pill(it.above ? `ladder: ${it.above} above it` : "ladder: top", "plain"),
      h("span.faint", figures.filter(Boolean).join(" · ")),
    ),
    before.some(Boolean) &&
      folded(`Also sent: ${before.filter(Boolean).join(", ")}`, () => [
        system && said("system", text(system)),
        earlier.map((one) => entry(one)),
        schema && said("schema", value(schema)),
        tools && said("tools", value(tools)),
      ]),
    entry(entries.at(-1), "prompt"),
    reply?.thinking ? folded("Thinking", () => text(reply.thinking)) : null,
    reply?.activity?.length > 0 &&
      folded("What the SDK did on its own", () => value(reply.activity)),
    reply && said("reply", reply.text ? text(reply.text) : null, toolUses(reply.tool_calls)),
    it.invalid && said("not accepted", pill("invalid"), " ", text(it.invalid)),
    fault,
  );
}
