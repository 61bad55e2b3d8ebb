"""Small worlds from plain functions, for tests of the tick rules."""

from hubbub import Agent, Arbiter, World, run, scenario


class Actor(Agent):
    """Does `act(self, turn)`, and keeps what it read."""

    def __init__(self, act=None, **attributes):
        self.act, self.read = act, []
        vars(self).update(attributes)

    def step(self, turn):
        self.read += [[turn.tick, message.sender, message.payload] for message in turn.inbox]
        return self.act(self, turn) if self.act else None

    def outcome(self):
        return self.read


class Referee(Arbiter):
    """Does `before(self, tick)` and `after(self, tick)`. What they put in `log` is the outcome."""

    def __init__(self, before=None, after=None, **attributes):
        self.before, self.after, self.log = before, after, []
        vars(self).update(attributes)

    def open(self, tick):
        return self.before(self, tick) if self.before else None

    def resolve(self, tick):
        return self.after(self, tick) if self.after else None

    def outcome(self, agents):
        return {"log": self.log, **agents}


def play(agents, arbiter=None, ticks=2, private=None, **options):
    @scenario
    def small():
        return World(arbiter or Referee(), agents, ticks=ticks, private=private)

    return run(small, **{"engine": "inline"} | options)
