import json
import re
import signal
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from support.cli import COMMAND, here, here_json
from support.invoices import RULE, SCHEMA, amount, teachable, write_invoices
from support.model_server import STALL, ModelServer

from hubbub import Agent, Arbiter, BadInput, World, improve, resume, run, scenario
from hubbub.documents import correct_documents, evaluate_documents, process_documents
from hubbub.testing import ScriptedModel


def batch_on(server, count=16):
    write_invoices(count)
    options = {"model": "openai:small", "base_url": server.url, "prices": {"small": [0, 1000]}}
    process_documents("in", schema=SCHEMA, summary=False, out="batch", engine="inline", **options)
    server.requests.clear()
    server.input_tokens = server.output_tokens = 0


def files_of(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_it_finds_the_gain_and_the_file_makes_the_next_batch_right():
    with ModelServer(teachable) as server:
        batch_on(server)
        before = files_of("batch")
        code, found = here_json("improve", "batch", "--labels", "labels.csv", "--out", "search")
        assert (code, found["proposed"], found["before"], found["after"]) == (0, True, 0, 1)
        assert (found["gain"]["n"], found["gain"]["mean"]) == (8, 1) and found["gain"]["low"] > 0
        assert Path(found["file"]).read_text() == f"{RULE}\n"
        assert files_of("batch") == before

        # The held-out documents are tried last, and are never shown to the model that rewrites.
        numbers = [re.findall(r"Invoice (\d+)", seen.prompt) for seen in server.requests]
        assert not {n for it in numbers[-16:] for n in it} & {n for it in numbers[:-16] for n in it}

        Path("schema.json").write_text(json.dumps(SCHEMA))
        flags = ["--model", "openai:small", "--base-url", server.url, "--engine", "inline"]
        words = ["in", "--schema", "schema.json", "--no-summary", "--out", "next", *flags]
        assert here("docs", *words, "--instructions", found["file"]).returncode == 0
    assert evaluate_documents("next", "labels.csv").fields["total"].accuracy == 1


def test_the_top_of_a_batch_s_ladder_writes_the_new_text():
    write_invoices(8)
    with ModelServer(teachable) as server:
        options = {"ladder": ["openai:small", "openai:large"], "base_url": server.url}
        process_documents("in", schema=SCHEMA, out="batch", engine="inline", **options)
        assert improve("batch", labels="labels.csv").text == RULE
    assert [seen.model for seen in server.requests if seen.schema is None] == ["large"]


def unteachable(seen):
    """Right on every other invoice, whatever it is told."""
    if seen.schema is None:
        return f"```\n{RULE}\n```"
    return amount(seen, "Gross" if re.search(r"Invoice \d*[02468]\b", seen.prompt) else "Net")


def memoriser(seen):
    """Right only on the invoices that its instructions name, which flatters them in the search."""
    invoices = re.findall(r"Invoice \d+\b", seen.prompt)
    if seen.schema is None:
        return f"```\n{', '.join(sorted(set(invoices)))},\n```"
    return amount(seen, "Gross" if f"{invoices[0]}," in seen.system else "Net")


@pytest.mark.parametrize(("model", "gain"), [(unteachable, None), (memoriser, 0)])
def test_it_proposes_nothing_without_a_gain_on_held_out_cases(model, gain):
    with ModelServer(model) as server:
        batch_on(server, 10)
        result = improve("batch", labels="labels.csv", out="search", rounds=3)
    assert result.rounds and (result.gain and result.gain.mean) == gain
    assert (result.status, result.proposed, result.file) == ("finished", False, None)
    assert not Path("search/instructions.txt").exists()
    assert "Nothing is proposed" in here("resume", "search").stdout


def test_a_cap_and_a_kill_stop_it_and_it_goes_on_without_paying_twice():
    with ModelServer(teachable) as server:
        batch_on(server, 8)
        correct_documents("batch", "labels.csv")
        paused = improve("batch", out="search", budget_usd=0.14, max_tokens=100)
        assert (paused.status, paused.error.code, paused.file) == ("paused", "budget", None)
        assert 0 < server.output_tokens / 1000 <= 0.14

        server.answer = lambda seen: STALL if RULE in seen.system else teachable(seen)
        with subprocess.Popen([*COMMAND, "resume", "search", "--budget-usd", "99"]) as process:
            while not any(RULE in seen.system for seen in server.requests):
                server.wait_for_requests(len(server.requests) + 1)
            process.send_signal(signal.SIGKILL)
        answered = [seen for seen in server.requests if RULE not in seen.system]
        server.requests.clear()
        server.answer = teachable
        result = resume("search")
    assert (result.proposed, result.text) == (True, RULE)
    assert set(Counter(seen.text for seen in answered + server.requests).values()) == {1}


class Seller(Agent):
    def __init__(self, pitch):
        self.system = pitch

    async def step(self, turn):
        return await turn.ask("Your price?", choices=["10", "20"])


class Buyer(Arbiter):
    def resolve(self, tick):
        self.paid = int(tick.decisions["seller"]) + tick.rng.random()

    def outcome(self, agents):
        return {"bill": {"paid": self.paid}}


@scenario
def stall(pitch: str = "Sell.", size: int = 1):
    return World(Buyer(), {"seller": Seller(pitch)}, ticks=1)


def seller(request):
    if request.agent == "rewriter":
        return "```\nBe modest.\n```" if "was sent back" in request.prompt else "```\nShout.\n```"
    if len(request.entries) == 1 and request.system == "Sell.":
        return "A fortune"
    return "10" if "modest" in request.system else "20"


def test_a_scenario_s_text_is_improved_from_its_repairs_for_a_measure():
    options = {"model": ScriptedModel(seller), "engine": "inline"}
    aim = {"text": "pitch", "measure": "bill.paid", "cases": 8, "rounds": 2}
    result = improve(stall, {"size": 2}, minimize=True, **aim, **options)
    assert result.gain.mean == pytest.approx(10) == result.before - result.after
    params = json.loads(result.file.read_text())
    assert params == {"pitch": "Be modest.", "size": 2}
    assert run(stall, params, **options).outcome["bill"]["paid"] < 11
    unchanged = improve(stall, **aim, **options)
    assert (unchanged.text, unchanged.gain, unchanged.proposed) == ("Sell.", None, False)


@pytest.mark.parametrize(
    ("mistake", "said"),
    [
        ({"text": "size"}, "Give --text one of: pitch"),
        ({"measure": "paid"}, "Its measures: bill.paid"),
        ({"model": None}, "needs a model"),
        ({"cases": 3}, "from 8 to"),
    ],
)
def test_a_mistake_is_named(mistake, said):
    options = {"text": "pitch", "measure": "bill.paid", "model": ScriptedModel(seller)}
    with pytest.raises(BadInput, match=said):
        improve(stall, engine="inline", **options | mistake)
