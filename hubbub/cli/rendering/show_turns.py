"""A tick and a turn, laid out for people."""

from typing import Any

from hubbub.cli.rendering.layout import Layout, as_json, duration
from hubbub.cli.rendering.output import cost_of, counted

Data = dict[str, Any]

_PENDING = "This tick is not complete, so only the calls that have ended are known."


def tick(layout: Layout, tick: Data, again: str) -> None:
    if tick["committed"]:
        about = f"{counted(tick['steps'], 'step')} in {duration(tick['seconds'])}"
        layout.title(f"Tick {tick['tick']}:", about)
    else:
        layout.title(f"Tick {tick['tick']}")
        layout.note(_PENDING)
    _whole_tick(layout, tick)
    layout.end(f"Look closer: {again} --tick {tick['tick']} --agent NAME")


def _whole_tick(layout: Layout, tick: Data) -> None:
    def section(name: str, title: str, columns: tuple[str, ...], row: Any) -> None:
        if tick.get(f"{name}_count"):
            layout.heading(title)
            layout.table(columns, map(row, tick[name]), tick[f"{name}_count"])

    if tick["committed"]:
        for name in ("phase", "stop"):
            if tick[name] is not None:
                layout.field(name, tick[name])
        for name in ("woken", "spawned", "removed"):
            if more := tick[f"{name}_count"] - len(tick[name]):
                layout.field(
                    name, f"{tick[f'{name}_count']:,}: {', '.join(tick[name])}, {more:,} more"
                )
            elif tick[name] or (name == "woken" and not tick["everyone_woken"]):
                layout.field(name, ", ".join(tick[name]) or "nobody")
        if tick["metrics"]:
            layout.field("metrics", as_json(tick["metrics"]))
        if tick["view"] is not None:
            layout.heading("Shown to all")
            layout.block("", tick["view"])
    section("views", "Shown instead", ("to", "view"), lambda it: (it["agent"], as_json(it["view"])))
    section(
        "calls",
        "Calls",
        ("agent", "of", "for", ">time", "fault"),
        lambda it: (
            (it["agent"], it["name"], it["purpose"], duration(it["seconds"]))
            + (it["fault"] or it["invalid"],)
        ),
    )
    section(
        "messages",
        "Messages",
        ("from", "to", "kind", "payload"),
        lambda it: (it["sender"], _address(it), it["kind"], as_json(it["payload"])),
    )
    columns = ("agent", "decision")
    section("decisions", "Decisions", columns, lambda it: (it["agent"], as_json(it["decision"])))
    section("records", "Recorded", ("agent", "row"), lambda it: (it["agent"], as_json(it["row"])))
    section("rejections", "Rejected", ("agent", "reason"), lambda it: (it["agent"], it["reason"]))
    section("failures", "Failed", ("agent", "error"), lambda it: (it["agent"], _error(it)))


def turn(layout: Layout, turn: Data) -> None:
    about = filter(None, [turn["role"], turn["phase"] and f"phase {turn['phase']}"])
    detail = ", ".join(about)
    layout.title(f"{turn['agent']} at tick {turn['tick']}", detail and f"({detail})")
    if not turn["committed"]:
        layout.note(_PENDING)
    elif not turn["awake"]:
        layout.note(f"It did not act: {turn['why_asleep']}.")
    if "whole_tick" in turn:
        _whole_tick(layout, turn["whole_tick"])
    if turn["view"] is not None:
        layout.heading("View")
        layout.block("", turn["view"])
    if turn["committed"] and turn["awake"]:
        kept = f"it keeps the last {turn['keep_last']}" if turn["keep_last"] else ""
        layout.heading("Inbox", kept if turn["inbox_count"] else "empty")
        for it in turn["inbox"]:
            where = f" on {it['topic']}" if it["topic"] else ""
            layout.block(f"{it['kind']} from {it['sender']}{where}{_tags(it)}", it["payload"])
        layout.more(len(turn["inbox"]), turn["inbox_count"])
    for group in turn["groups"]:
        layout.heading("Group")
        layout.note(f"It shared the answer of the group {group}.")
    for call in turn["calls"]:
        (_exchange if call["kind"] == "model" else _tool)(layout, call)
    for ask in turn["asks"]:
        layout.heading("Ask", f"answered by no model ({ask['source']})")
        layout.block("prompt", ask["prompt"])
        layout.block("answer", ask["answer"])
    if turn["sent_count"]:
        layout.heading("Sent")
        for it in turn["sent"]:
            layout.block(f"{it['kind']} to {_address(it)}{_tags(it)}", it["payload"])
        layout.more(len(turn["sent"]), turn["sent_count"])
    if turn["record"] is not None:
        layout.heading("Recorded")
        layout.block("", turn["record"])
    if turn["decision"] is not None:
        layout.heading("Decision")
        layout.block("", turn["decision"])
    if turn["rejection"] is not None:
        layout.heading("Rejected by the arbiter")
        layout.block("", turn["rejection"])
    if failure := turn["failure"]:
        layout.heading("Failed")
        layout.block("", _error(failure))
        if failure["traceback"]:
            layout.block("traceback", failure["traceback"].rstrip())
    layout.end()


def _exchange(layout: Layout, call: Data) -> None:
    request, reply = call["request"], call["result"].get("reply") or {}
    usage = f"{call['input_tokens']:,} tokens in, {call['output_tokens']:,} out"
    paid = cost_of(call) if call["source"] == "live" else call["source"]
    about = f"{call['name']}, {duration(call['seconds'])}, {usage}, {paid}"
    layout.heading(
        {"tool": "Ask, with the tools' results"}.get(call["purpose"], call["purpose"].title()),
        about,
    )
    if request.get("system") and (layout.full or not call["step"]):
        layout.block("system", request["system"])
    *context, last = request["entries"]
    if context and not layout.full:
        layout.note(f"after {len(context):,} earlier in its context, which --full shows")
    for entry in context if layout.full else ():
        _entry(layout, f"context: {entry['role']}", entry)
    _entry(layout, "prompt", last)
    if layout.full and "schema" in request:
        layout.block(f"schema {call['form']}", request["schema"])
    if reply.get("thinking"):
        layout.block("thinking", reply["thinking"])
    for item in reply.get("activity", ()):
        if item.get("type") != "text":
            layout.block("within the SDK", item)
    if reply:
        _entry(layout, "reply", reply)
    if call["fault"]:
        layout.block(f"no reply: {call['fault']}", call["message"] or "")
    if call["invalid"]:
        layout.block("not valid", call["invalid"])


def _entry(layout: Layout, label: str, entry: Data) -> None:
    calls, results = entry.get("tool_calls", ()), entry.get("tool_results", ())
    if entry.get("text") or not (calls or results):
        layout.block(label, entry.get("text", ""))
    for call in calls:
        layout.block(f"{label}: call {call['name']}", call["arguments"])
    for result in results:
        layout.block(
            f"{label}: tool {'error' if result['is_error'] else 'result'}", result["content"]
        )


def _tool(layout: Layout, call: Data) -> None:
    layout.heading(f"Tool {call['name']}", f"{call['purpose']}, {duration(call['seconds'])}")
    layout.block("arguments", call["arguments"])
    if call["result"] is None:
        layout.note("It has begun, and no result is recorded.")
    elif call["fault"]:
        layout.block(call["fault"], call["message"] or "")
    else:
        layout.block("result", call["value"])


def _address(message: Data) -> str:
    return message["receiver"] or f"topic {message['topic']}"


def _tags(message: Data) -> str:
    tags = [f"id {message['id']}"]
    tags += [
        f"{n} {as_json(message[n])}" for n in ("task_id", "reply_to") if message[n] is not None
    ]
    if message["metadata"]:
        tags.append(f"metadata {as_json(message['metadata'])}")
    return f" ({', '.join(tags)})"


def _error(failure: Data) -> str:
    return f"{failure['type']}: {failure['message']}"
