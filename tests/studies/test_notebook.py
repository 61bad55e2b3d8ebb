"""A study in a real Jupyter kernel, whose event loop is already running."""

import base64

import pytest
from jupyter_client.manager import start_new_kernel

WORLD = """
import hubbub
from hubbub import Agent, Arbiter, World, scenario

class Voter(Agent):
    async def step(self, turn):
        turn.publish("news", "<script>alert(1)</script>")
        return await turn.ask("Vote?", bool, offline=turn.rng.random() < turn.view)

class Poll(Arbiter):
    def __init__(self, lean):
        self.lean = lean

    def open(self, tick):
        tick.show(self.lean)

    def resolve(self, tick):
        self.yes = sum(tick.decisions.values())
        tick.record(yes=self.yes)

    def outcome(self, agents):
        return {"<b>yes</b>": self.yes}

@scenario
def poll(lean: float = 1.0) -> World:
    return World(Poll(lean), {"ada": Voter(), "bo": Voter()}, ticks=2)
"""


@pytest.fixture
def cell():
    """Runs code as a cell does, and gives what its last line shows, by media type."""
    manager, client = start_new_kernel(startup_timeout=120)

    def execute(code):
        shown = []
        reply = client.execute_interactive(code, output_hook=shown.append)["content"]
        assert reply["status"] == "ok", "\n".join(reply["traceback"])
        outputs = [it["content"]["data"] for it in shown if "data" in it["content"]]
        assert len(outputs) <= 1
        return outputs[0] if outputs else None

    yield execute
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def test_results_show_as_tables_plots_and_the_viewer_and_a_cells_edit_is_measured(cell):
    cell(WORLD)
    swept = "hubbub.sweep(poll, vary={'lean': [0, 1]}, seeds=3, engine='inline', out='s')"

    one = cell("one = hubbub.run(poll, engine='inline'); one")["text/html"]
    many = cell(f"many = {swept}; many")["text/html"]
    asked = cell("asked = hubbub.survey(many, 'Sure?', '1..7', model='random'); asked")["text/html"]

    assert "<table>" in one and "&lt;b&gt;yes" in one and "<b>" not in one + many
    assert "2 [2, 2]" in many and "+2 [2, 2]" in many and "12 answers" in asked
    for name in ("one", "many", "asked"):
        assert base64.b64decode(cell(f"{name}.plot()")["image/png"]).startswith(b"\x89PNG")
    viewer = cell("one.view()")["text/html"]
    assert viewer.startswith("<iframe") and "<script" not in viewer and "srcdoc=" in viewer
    cell(WORLD.replace("return {", "return {'no': 2 - self.yes, "))
    assert "-2 [-2, -2]" in cell(swept)["text/html"]
