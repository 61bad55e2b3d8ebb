"""An export names the history that a request repeats, and loses none of it."""

import json

from hubbub import Agent, Arbiter, Crowd, World, open_run, run, scenario
from hubbub.testing import ScriptedModel


class Diarist(Agent):
    async def step(self, turn):
        await turn.ask("What is new?")
        await turn.ask(f"Day {turn.tick}.", context="diary")
        await turn.ask("A one-off.", context=None)


@scenario
def diaries() -> World:
    return World(Arbiter(), Crowd("diarist", 2, lambda i: Diarist()), ticks=40)


def exported(result, out, **options):
    with open_run(result.path) as opened:
        opened.export(out, tables="calls", **options)
    return [json.loads(line) for line in (out / "calls.jsonl").read_text().splitlines()]


def test_whole_requests_can_be_put_together_from_an_export_also_across_trims(tmp_path):
    model = ScriptedModel(lambda request: "Nothing.")
    result = run(diaries, model=model, context_tokens=300, engine="inline", out=tmp_path / "run")
    assert result.validity.trimmed
    calls = exported(result, tmp_path / "short")
    assert max(len(call["request"]["entries"]) for call in calls) == 3

    whole = {}
    for call in calls:
        request = call["request"]
        if earlier := request.pop("earlier", None):
            before = whole[call["agent"], earlier["tick"], earlier["number"], earlier["step"]]
            request["entries"][:0] = before[earlier["start"] : earlier["stop"]]
        whole[call["agent"], call["tick"], call["number"], call["step"]] = request["entries"]
    assert calls == exported(result, tmp_path / "whole", whole_requests=True)
