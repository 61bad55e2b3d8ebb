"""A hook or setting under a wrong name gets a warning, and a helper gets none."""

from dataclasses import dataclass

import pytest

from hubbub import Agent, Arbiter, Crowd, World, run, run_many, scenario


def warnings_of(thing):
    @scenario
    def world() -> World:
        if isinstance(thing, Arbiter):
            return World(thing, {}, ticks=1)
        return World(Arbiter(), Crowd("a", 4, lambda index: thing), ticks=1)

    events = []
    assert run(world, engine="inline", hosts=2, on_event=events.append).status == "finished"
    return [event["message"] for event in events if event.get("level") == "warning"]


@pytest.mark.parametrize(
    ("base", "name", "value", "meant"),
    [
        (Agent, "setp", lambda self, turn: 1, "step"),
        (Agent, "Step", lambda self, turn: 1, "step"),
        (Agent, "act", lambda self, turn: 1, "step"),
        (Agent, "on_tasks", lambda self, message, turn: 1, "on_task"),
        (Agent, "on_message", lambda self, message, turn: 1, "on_task"),
        (Agent, "outcomes", lambda self: 1, "outcome"),
        (Agent, "system_prompt", "You fish.", "system"),
        (Agent, "topic", "news", "topics"),
        (Arbiter, "opne", lambda self, tick: 1, "open"),
        (Arbiter, "reslove", lambda self, tick: 1, "resolve"),
        (Arbiter, "step", lambda self, tick: 1, "resolve"),
        (Arbiter, "outcom", lambda self, agents: 1, "outcome"),
        (Arbiter, "accept", int, "accepts"),
    ],
)
def test_a_wrong_name_is_warned_of_once(base, name, value, meant):
    assert warnings_of(type("Mine", (base,), {name: value})()) == [
        f"Mine has `{name}`, which nothing uses. Did you mean `{meant}`?"
    ]


def test_a_handler_that_its_own_step_hides_is_warned_of():
    class Deaf(Agent):
        def step(self, turn): ...
        def on_task(self, message, turn): ...

    class Hearing(Deaf):
        def step(self, turn):
            return Agent.step(self, turn)

    assert "`on_task` is never called" in warnings_of(Deaf())[0]
    assert not warnings_of(Hearing())


def consult(agent, turn):
    return agent.decide(turn)


@dataclass
class Helped(Agent):
    topic: str = "tax"
    steps: int = 0

    def on_task(self, message, turn):
        return [self.act(turn) for _ in self.topic], consult(self, turn)

    def act(self, turn): ...
    def decide(self, turn): ...
    def stop(self): ...
    def _step(self, turn): ...


class Phased(Arbiter):
    def resolve(self, tick):
        getattr(self, "begin" if tick.number else "start")(tick)

    def begin(self, tick): ...
    def start(self, tick): ...
    def resolved(self, tick): ...


@pytest.mark.parametrize("thing", [Helped(), Phased(), Agent(), Arbiter()])
def test_helpers_get_no_warning(thing):
    assert not warnings_of(thing)


def test_a_script_sees_the_warning_once_for_all_episodes(capsys):
    @scenario
    def world() -> World:
        agent = Agent()
        agent.sytem = "You fish."
        return World(Arbiter(), {"a": agent}, ticks=1)

    run_many(world, seeds=3, engine="inline")

    assert capsys.readouterr().err.count("Did you mean `system`?") == 1
