"""A crowd that waits on a model does not hold a copy of a large view for every agent."""

from hubbub import Agent, Arbiter, Crowd, World, run, scenario
from hubbub.actors.hosting import stepping
from hubbub.testing import ScriptedModel

changes = []


class Board(Arbiter):
    def __init__(self, keys):
        self.keys = keys

    def open(self, tick):
        tick.show({f"k{i}": [i] for i in range(self.keys)})

    def resolve(self, tick):
        tick.record(total=sum(tick.decisions.values()))


class Buyer(Agent):
    async def step(self, turn):
        changes.append(1)
        turn.view["k1"].append(1)
        await turn.ask("Buy?", context=None)
        changes.append(-1)
        return len(turn.view["k1"])


@scenario
def shop(keys: int) -> World:
    return World(Board(keys), Crowd("buyer", 600, lambda i: Buyer()), ticks=1)


def most_at_once(keys, **options):
    changes.clear()
    model = ScriptedModel(lambda request: "Yes.")
    result = run(shop, {"keys": keys}, model=model, engine="inline", **options)
    assert result.metrics == [{"tick": 0, "total": 1200}]
    return max(sum(changes[:n]) for n in range(len(changes)))


def test_only_as_many_steps_begin_as_keep_the_ceiling_filled(monkeypatch):
    monkeypatch.setattr(stepping, "_VIEWS_BYTES", 1)
    assert most_at_once(200, concurrency=16) == 21
    assert most_at_once(2, concurrency=16) > 100
