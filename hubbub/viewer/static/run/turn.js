// One agent's tick: what it was shown and sent, what it asked, and what it decided.

import { get } from "../common/api.js";
import { h } from "../common/dom.js";
import { costOf, duration, number } from "../common/format.js";
import { closer, empty, pill, section, who } from "../common/parts.js";
import { goes } from "../common/state.js";
import { address, sentBy } from "./transcript.js";
import { text, value } from "../common/value.js";

const ASLEEP = {
  "not woken": "The arbiter did not wake it in this tick.",
  "no mail": "It runs only when it has mail, and had none.",
  "not in the world": "It was not in the world in this tick.",
};

// `chosen` is the id of the message by which the reader came.
export function turn(episode, found, chosen) {
  const isArbiter = found.agent === "arbiter";
  const letters = (box, draw) => paged(episode, found, box, draw);
  const asked = [...found.asks.map(freeAsk), ...found.calls.map(call)];
  return [
    h(
      "header",
      h("h2", who(found.agent)),
      h("span.faint", [`tick ${number(found.tick)}`, found.role].filter(Boolean).join(" · ")),
      closer({ agent: null, message: null }),
    ),
    !found.committed && empty("This tick has not ended, so only its finished calls are known."),
    found.why_asleep && empty(ASLEEP[found.why_asleep] ?? found.why_asleep),
    found.failure &&
      section(
        "Failure",
        h("p", pill(found.failure.type, "bad"), " ", text(found.failure.message)),
        found.failure.traceback &&
          h("details", h("summary", "Traceback"), h("pre.trace", found.failure.traceback)),
      ),
    (found.decision !== null || found.rejection !== null) &&
      section(
        "Decision",
        found.decision !== null && value(found.decision),
        found.rejection !== null && h("p", pill("rejected"), " ", text(found.rejection)),
      ),
    found.awake &&
      found.committed && [
        section(
          isArbiter ? "Shown to everyone" : "View",
          found.view === null ? empty("Nothing.") : value(found.view),
        ),
        section("Inbox", found.inbox_count ? letters("inbox", received) : empty("Empty.")),
      ],
    asked.length > 0 && section("Prompt and reply", asked),
    found.sent_count > 0 &&
      section(
        "Sent",
        letters("sent", (message) => sent(message, chosen)),
      ),
  ];
}

function paged(episode, found, box, draw) {
  const list = h("div", found[box].map(draw));
  const total = found[`${box}_count`];
  const label = () => `${number(total - list.childElementCount)} more`;
  const onclick = async () => {
    more.disabled = true;
    const where = { episode, tick: found.tick, agent: found.agent, offset: list.childElementCount };
    const next = await get("turn", where).catch((error) => error);
    if (next instanceof Error) return more.replaceWith(empty(next.message));
    list.append(...next[box].map(draw));
    Object.assign(more, {
      disabled: false,
      textContent: label(),
      hidden: list.childElementCount >= total,
    });
  };
  const more = h("button.more", { onclick }, label());
  return [list, total > found[box].length && more];
}

function body(message) {
  const extra = Object.keys(message.metadata).length > 0;
  return h(
    "div.body",
    value(message.payload),
    extra && h("details", h("summary", "Metadata"), value(message.metadata)),
  );
}

function received(message) {
  const origin = { ...goes(sentBy(message.id)), title: "Go to the turn that sent it" };
  return h(
    "div.letter",
    h(
      "header",
      h("a", origin, who(message.sender)),
      address(message),
      h("a.aside", origin, `tick ${number(message.tick)}`),
    ),
    body(message),
  );
}

function sent(message, chosen) {
  const { reply_to } = message;
  return h(
    "div.letter",
    { class: message.id === chosen && "chosen" },
    h(
      "header",
      address(message),
      reply_to &&
        h("a.aside", goes(sentBy(reply_to)), "in reply to ", h("bdi", sentBy(reply_to).agent)),
    ),
    body(message),
  );
}

function said(title, ...content) {
  return h("div.said", { class: title === "reply" && "reply" }, h("h5", title), content);
}

function freeAsk(ask) {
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

function entry(it, title = it.role) {
  const results = (it.tool_results ?? []).map((result) =>
    h("div", result.is_error && pill("error"), value(result.content)),
  );
  return said(
    results.length ? "tool results" : title,
    it.text ? text(it.text) : null,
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

function call(it) {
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
