"""The closing summary of a run: how it ended, what to trust, what it cost, and what to do next."""

import json
import os
import re
import shlex
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import TYPE_CHECKING, Any

from hubbub.cli.rendering.output import Output, cost_of, counted, exit_code, money, safe
from hubbub.cli.rendering.spending import climbed, from_cache, paced

if TYPE_CHECKING:
    from hubbub.journal.manifest import Plan
    from hubbub.journal.reader import RunFolder
    from hubbub.runtime.commands.replaying import BatchReplay
    from hubbub.runtime.result import Result

_LISTED, _OUTCOME_LINES, _LENGTH = 5, 12, 200
_FRAME = re.compile(r'File "(.+)", line (\d+)')
_DOUBTS = {
    "repaired": "{} valid only when asked again",
    "interpreted": "{} not quite in the form asked for, but with one reading",
    "trimmed": "{} made with a trimmed context or tool result",
    "degraded": "{} from a fallback model or a denied tool",
}


def report(
    result: "Result", output: Output, *, parent: str | None = None, again: str | None = None
) -> int:
    """`parent` is a fork's, and `again` is the command that would play the same world."""
    document = result.to_dict()
    output.result(document, lambda: _summarise(result, output, _steps(result, parent, again)))
    if result.error:
        output.explain(result.error, paused=result.status == "paused")
    return exit_code(document)


def report_replay(result: "Result | BatchReplay", output: Output) -> int:
    from hubbub.runtime.commands.replaying import BatchReplay

    if isinstance(result, BatchReplay):
        return _report_batch_replay(result, output)

    def show() -> None:
        calls = counted(result.usage["replayed"], "call")
        verdict = f"the same {counted(result.ticks, 'tick')}, with {calls} from the record."
        output.say((f"Replayed {result.scenario}: ", "bold green"), verdict)
        _rows(output, "Digest", [result.digest or "none yet"])
        if result.failures:
            _rows(output, "Failures", [f"{result.failures:,}, as in the run"], "red")
        if result.status != "finished":
            _rows(output, "Status", [f"The run itself {result.status} there."], "yellow")

    document = result.to_dict()
    if result.error and result.digest is None:
        output.result(document, lambda: None)
        output.explain(result.error, paused=result.status == "paused")
        return exit_code(document)
    output.result(document, show)
    return exit_code(document | {"error": None})


def _report_batch_replay(result: "BatchReplay", output: Output) -> int:
    def show() -> None:
        counts, calls = result.episodes, counted(result.usage["replayed"], "call")
        same = f"{counts['confirmed']:,} of {counted(counts['total'], 'episode')}"
        style = "bold red" if result.error else "bold green"
        output.say(
            (f"Replayed {result.scenario}: ", style),
            f"{same} came out the same, with {calls} from the record.",
        )

    document = result.to_dict()
    output.result(document, show)
    if result.error:
        output.explain(result.error, paused=result.status == "paused")
    return exit_code(document)


def report_many(results: "list[Result]", path: str, output: Output) -> int:
    from hubbub.journal.reader import RunFolder
    from hubbub.runtime.result import usage_of

    paused = [result for result in results if result.status == "paused"]
    with RunFolder(path) as folder:
        usage = usage_of(folder)
    document: dict[str, Any] = {
        "status": "paused" if paused else "finished",
        "error": paused[0].error if paused else None,
        "failures": sum(result.failures + (result.status == "failed") for result in results),
        "path": path,
        "usage": usage,
        "episodes": [result.to_dict() for result in results],
    }

    def show() -> None:
        finished = sum(result.status == "finished" for result in results)
        output.say((f"Finished {finished:,} of {counted(len(results), 'episode')}.", "bold"))
        _rows(output, "Failures", [f"{document['failures']:,}"] if document["failures"] else [])
        _rows(output, "Cost", list(_cost(usage)))
        output.suggest({f"hubbub show {shlex.quote(path)}": "list the episodes"})

    output.result(document, show)
    if document["error"]:
        output.explain(document["error"], paused=True)
    return exit_code(document)


def _summarise(result: "Result", output: Output, steps: Mapping[str, str]) -> None:
    from hubbub.journal.reader import RunFolder

    outcome = result.outcome
    if isinstance(outcome, dict) and isinstance(outcome.get("report"), str):
        output.say(outcome["report"].rstrip() + "\n")
        outcome = None
    colour = {"finished": "yellow" if result.failures else "green", "paused": "yellow"}
    output.say(
        (f"{result.status.title()} {result.scenario}", f"bold {colour.get(result.status, 'red')}"),
        f": {counted(result.ticks, 'tick')}, {counted(result.agents, 'agent')}, seed {result.seed}",
        f", {result.timing['run_s']:.1f} s." if result.timing["run_s"] >= 0.05 else ".",
    )
    with RunFolder(result.path) as folder:
        episode = folder.episode()
        _rows(output, "Stopped", [result.reason] if result.reason else [])
        _rows(output, "Outcome", _outcome(outcome))
        _rows(output, "Failures", _failures(folder, episode.number, result.failures), "red")
    _rows(output, "Validity", list(_validity(result, episode.plan)), "yellow")
    _rows(output, "Cost", list(_cost(result.usage, result.reuse)))
    _rows(output, "Pace", paced(result.timing))
    _rows(output, "Digest", [result.digest] if result.digest else [], "dim")
    _rows(output, "Folder", [str(result.path)])
    if result.status == "finished":
        output.suggest(steps)


def _rows(output: Output, label: str, lines: list[str], style: str = "") -> None:
    for number, line in enumerate(lines):
        output.say((f"  {'' if number else label:<10}", "bold"), (safe(line, line=True), style))


def _outcome(outcome: Any) -> list[str]:
    if not isinstance(outcome, dict):
        return [] if outcome is None else [safe(_brief(outcome), limit=_LENGTH)]
    shown = islice(outcome.items(), _OUTCOME_LINES)
    lines = [safe(f"{key}: {_brief(value)}", limit=_LENGTH) for key, value in shown]
    rest = len(outcome) - len(lines)
    return lines + [f"and {rest:,} more; --json has them all"] * (rest > 0)


def _brief(value: Any, depth: int = 0) -> str:
    if isinstance(value, dict) and value:
        text = ", ".join(f"{k} {_brief(v, depth + 1)}" for k, v in islice(value.items(), _LENGTH))
    elif isinstance(value, list) and value:
        text = ", ".join(_brief(item, depth + 1) for item in value[:_LENGTH])
    elif isinstance(value, float):
        return f"{value:.6g}"
    elif value == []:
        return "none"
    else:
        return value if isinstance(value, str) else json.dumps(value)
    return f"({text})" if depth else text


def _failures(folder: "RunFolder", episode: int, total: int) -> list[str]:
    """The first few, each with who, when, what and where."""
    lines: list[str] = []
    for tick in folder.tick_rows.with_failures(episode, _LISTED) if total else ():
        for _, name, kind, message, trace in folder.tick(episode, tick).notes.failures[:_LISTED]:
            frames = [f for f in _FRAME.findall(trace) if "site-packages" not in f[0]]
            where = f" ({os.path.basename(frames[-1][0])}, line {frames[-1][1]})" if frames else ""
            lines.append(f"{name} at tick {tick}: {kind}: {safe(message, limit=_LENGTH)}{where}")
        if len(lines) >= _LISTED:
            break
    rest = total - len(lines[:_LISTED])
    return lines[:_LISTED] + [f"and {rest:,} more" if lines else f"{rest:,}"] * (rest > 0)


def _validity(result: "Result", plan: "Plan") -> Iterator[str]:
    validity, models = result.validity, {segment.model for segment in plan.segments}
    if free := validity["offline"]:
        answers = counted(free, "answer")
        if models == {"random"}:
            yield f"Agents played at random: {answers} came from noise, not from a model."
        elif "random" in models:
            yield f"Agents played by rules or at random: {answers} did not come from a model."
        else:
            yield f"Agents played by rules: {answers} came from offline code, not from a model."
    if validity["unanswered"]:
        yield f"{counted(validity['unanswered'], 'ask')} ended without an answer"
    for name, words in _DOUBTS.items():
        if validity[name]:
            yield words.format(counted(validity[name], "answer"))
    if validity["dropped"]:
        yield f"{counted(validity['dropped'], 'message')} dropped"


def _cost(usage: Mapping[str, Any], reuse: Mapping[str, Any] | None = None) -> Iterator[str]:
    if usage["calls"] or usage["cost_usd"]:
        tokens = f"{usage['input_tokens']:,} tokens in and {usage['output_tokens']:,} out"
        yield f"{cost_of(usage)} for {counted(usage['calls'], 'call')}, {tokens}"
        yield from from_cache(usage)
        if unpriced := usage.get("unpriced_calls"):
            yield f"{counted(unpriced, 'call')} to a model with no known price (see --price)"
    elif not usage["unconfirmed_usd"]:
        yield "nothing"
    if usage["unconfirmed_usd"]:
        yield f"up to {money(usage['unconfirmed_usd'])} more for calls that never answered"
    yield from climbed(usage)
    if usage["replayed"]:
        yield f"{counted(usage['replayed'], 'call')} answered from the record, at no cost"
    if reuse:
        yield f"reuse: {_brief(dict(reuse))}"


def _steps(result: "Result", parent: str | None, again: str | None) -> dict[str, str]:
    path = shlex.quote(str(result.path))
    steps = {f"hubbub view {path}": "watch it in a browser"}
    if parent is not None:
        return {f"hubbub show {shlex.quote(parent)} --diff {path}": "compare the two"} | steps
    steps[f"hubbub show {path}"] = "read any agent's turn"
    if again and result.validity["offline"] and not result.usage["calls"]:
        steps[f"{again} --model claude-haiku-5-5 --budget-usd 1"] = "let Claude play"
    elif result.ticks > 1:
        steps[f"hubbub fork {path} --at {result.ticks // 2} --seed {result.seed + 1}"] = "what if?"
    return steps
