// One agent's tick: what it was shown and sent, what it asked, and what it decided.

import { get } from "../common/api.js";
import { h } from "../common/dom.js";
import { number } from "../common/format.js";
import { closer, empty, pill, section, who } from "../common/parts.js";
import { goes } from "../common/state.js";
import { text, value } from "../common/value.js";
import { call, freeAsk } from "./call.js";
import { address, ENDINGS, inReplyTo, sentBy } from "./entry.js";

const ASLEEP = {
  "not woken": "The arbiter did not wake it in this tick.",
  "no mail": "It runs only when it has mail, and had none.",
  "not in the world": "It was not in the world in this tick.",
};

// `chosen` is the id of the message by which the reader came.
export function turn(episode, found, chosen) {
  const isArbiter = found.agent === "arbiter";
  const letters = (box, draw) => paged(episode, found, box, draw);
  const lines = found.meeting?.lines.filter((it) => it.sender === found.agent);
  const spoken = new Set(lines?.map((it) => it.id));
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
    found.record !== null && section("Recorded", value(found.record)),
    found.awake &&
      found.committed && [
        section(
          isArbiter ? "Shown to everyone" : "View",
          found.view === null ? empty("Nothing.") : value(found.view),
        ),
        found.lacks_mail
          ? section("Mail", empty("This file does not have this turn's mail."))
          : section("Inbox", found.inbox_count ? letters("inbox", received) : empty("Empty.")),
      ],
    found.meeting && meeting(found.meeting, chosen),
    found.recalled.length > 0 && section("Recalled", found.recalled.map(recall)),
    asked.length > 0 &&
      section(
        "Prompt and reply",
        found.groups.length > 0 &&
          h("p.hint", "Asked once for its whole group: ", h("bdi", found.groups.join(", "))),
        asked,
      ),
    found.sent_count > spoken.size &&
      section(
        "Sent",
        letters("sent", (message) => sent(message, chosen, spoken.has(message.id))),
      ),
  ];
}

function meeting({ members, lines, ended }, chosen) {
  const line = (it) =>
    h(
      "div.letter",
      { class: it.id === chosen && "chosen" },
      h("header", h("a", goes(sentBy(it.id)), who(it.sender))),
      body(it),
    );
  return section(
    "Meeting",
    h("p.hint", h("bdi", members.join(", ")), " ", ENDINGS[ended] && pill(ENDINGS[ended])),
    lines.map(line),
  );
}

function recall({ query, items }) {
  const item = (it) => {
    const about = `${it.kind} · tick ${number(it.tick)} · score ${it.score.toFixed(2)}`;
    return h("li", text(it.text), " ", h("small.faint", about));
  };
  return h(
    "div.call.recall",
    h("header", h("span.faint", "for"), text(query)),
    items.length ? h("ol", items.map(item)) : h("p.faint", "Nothing."),
  );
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

// A meeting's lines are shown with the meeting.
function sent(message, chosen, isLine) {
  return h(
    "div.letter",
    { class: !isLine && message.id === chosen && "chosen", hidden: isLine },
    h("header", address(message), inReplyTo(message.reply_to)),
    body(message),
  );
}
