"""Small worlds made of one step function, for tests of asks, limits and tools."""

import hubbub
from hubbub import Agent, Arbiter, World
from hubbub.journal.reader import RunFolder

API = "anthropic:claude-haiku-4-5"
BACKENDS = [API, "openai:smol", "claude-haiku-4-5"]


class Clerk(Arbiter):
    """The outcome is each agent's decisions, with the text of a failure in a decision's place."""

    def __init__(self):
        self.heard = {}

    def resolve(self, tick):
        failures = {name: str(failure) for name, failure in tick.failures.items()}
        for name, decision in (dict(tick.decisions.items()) | failures).items():
            self.heard.setdefault(name, []).append(decision)

    def outcome(self, agents):
        return self.heard


class Story:
    """`step(turn)` is every agent's step, and `attributes` are theirs."""

    def __init__(self, step, *, agents=1, ticks=1, **attributes):
        names = ["ada", "bo", "cy"][:agents] if agents <= 3 else [f"a{i}" for i in range(agents)]

        class Actor(Agent):
            def step(self, turn):
                return step(turn)

        def world():
            cast = {name: Actor() for name in names}
            for agent in cast.values():
                vars(agent).update(attributes)
            return World(Clerk(), cast, ticks=ticks)

        self.scenario = hubbub.scenario(world)

    def run(self, model=None, server=None, **options):
        options = {"engine": "inline", "base_url": server and server.url} | options
        self.result = hubbub.run(self.scenario, model=model, **options)
        return self.result

    def resume(self, **options):
        self.result = hubbub.resume(self.result.path, scenario=self.scenario, **options)
        return self.result

    def replays(self):
        again = hubbub.replay(self.result.path, scenario=self.scenario)
        assert again.error is None, again.error
        return (again.digest, again.validity) == (self.result.digest, self.result.validity)

    def calls(self):
        with RunFolder(self.result.path) as folder:
            return list(folder.calls())


def asking(*arguments, **options):
    """A step that makes one ask, and decides what it is told."""
    return lambda turn: turn.ask(*arguments or [f"{turn.name} at {turn.tick}"], **options)
