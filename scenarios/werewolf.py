"""Werewolf: a few wolves hide in a village, which tries to vote them out before it is eaten."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from random import Random
from typing import Annotated, Any, Literal

from pydantic import Field

from hubbub import Agent, Arbiter, BadInput, Tick, Turn, World, scenario

Role = Literal["wolf", "doctor", "seer", "villager"]

RULES = """\
You are {name} in a game of Werewolf. The roles, dealt in secret, are: {roles}.
Each night the wolves remove a player, unless a doctor protects that player, and a seer learns one
player's role. Each day the village debates and votes, and the player with the most votes is exiled.
The village wins when no wolf is left, and the wolves when they are as many as the rest.
Your role: {role}."""
QUESTIONS = {
    "wolf": "It is night. Whom should the wolves remove?",
    "doctor": "It is night. Whom do you protect?",
    "seer": "It is night. Whose role do you look at?",
    "vote": "Whom do you vote to exile?",
}


@dataclass
class Village:
    """The rules, over the roles of those who are still in the game."""

    roles: dict[str, Role]

    def having(self, *roles: Role) -> list[str]:
        return [name for name, role in self.roles.items() if role in roles]

    def choices(self, name: str, phase: str | None) -> list[str]:
        if phase == "night" and self.roles[name] == "wolf":
            return self.having("doctor", "seer", "villager")
        if phase == "night" and self.roles[name] == "doctor":
            return list(self.roles)
        return [other for other in self.roles if other != name]

    def remove(self, name: str | None, protected: str | None = None) -> str | None:
        """Returns who has gone, if anyone."""
        if name is None or name == protected:
            return None
        del self.roles[name]
        return name

    def won(self) -> bool | None:
        """None while the game goes on."""
        wolves = len(self.having("wolf"))
        if wolves == 0:
            return True
        return False if 2 * wolves >= len(self.roles) else None


def leaders(votes: Iterable[str]) -> list[str]:
    counts = Counter(votes)
    return sorted(name for name, count in counts.items() if count == max(counts.values()))


class Player(Agent):
    """Played by the model. Without one, it chooses at random."""

    topics = ["village"]

    def __init__(self, role: Role, system: str) -> None:
        self.role, self.system = role, system

    async def step(self, turn: Turn[list[str]]) -> str | None:
        if turn.inbox:
            turn.note(turn.transcript())
        if turn.phase == "debate":
            prompt = "It is your turn in the debate. In a few sentences, what do you tell everyone?"
            turn.publish("village", await turn.ask(prompt, offline="I have nothing to add."))
            return None
        question = QUESTIONS[self.role if turn.phase == "night" else "vote"]
        prompt = f"{question} Choose from: {', '.join(turn.view)}."
        return await turn.ask(prompt, choices=turn.view, offline=turn.rng.choice(turn.view))


class Bot(Agent):
    """Keeps silent and chooses at random, whatever the model."""

    def step(self, turn: Turn[list[str]]) -> str | None:
        return None if turn.phase == "debate" else turn.rng.choice(turn.view)


class Moderator(Arbiter):
    """Only it knows the roles. A player whose step fails abstains."""

    accepts = str

    def __init__(self, roles: dict[str, Role], talk: int) -> None:
        self.village = Village(roles)
        self.phases = ["night", *["debate"] * talk, "vote"]
        self.speakers: list[str] = []

    def open(self, tick: Tick[list[str], str]) -> None:
        village = self.village
        tick.phase = self.phases[tick.number % len(self.phases)]
        if tick.phase == "debate":  # Everyone speaks once before anyone speaks twice.
            living = list(village.roles)
            self.speakers = self.speakers or tick.rng.sample(living, len(living))
            tick.wake(self.speakers.pop())
            return
        night, self.speakers = tick.phase == "night", []
        for name in village.having("wolf", "doctor", "seer") if night else village.roles:
            tick.wake(name)
            tick.show(village.choices(name, tick.phase), to=name)

    def resolve(self, tick: Tick[list[str], str]) -> None:
        village, chosen = self.village, tick.decisions
        if tick.phase == "debate":
            return
        if tick.phase == "night":
            by = {name: village.roles[name] for name in chosen}
            for seer in (name for name in chosen if by[name] == "seer"):
                tick.send(seer, f"{chosen[seer]} is a {village.roles[chosen[seer]]}.", "result")
            prey = leaders(chosen[name] for name in chosen if by[name] == "wolf")
            protected = next((chosen[name] for name in chosen if by[name] == "doctor"), None)
            gone = village.remove(tick.rng.choice(prey) if prey else None, protected)
            tick.publish("village", f"{gone or 'Nobody'} was removed in the night.")
        else:
            accused = leaders(chosen.values())
            gone = village.remove(tick.rng.choice(accused) if accused else None)
            tick.publish("village", {"votes": dict(chosen), "exiled": gone})
        tick.record(alive=len(village.roles), wolves=len(village.having("wolf")))
        if (won := village.won()) is not None:
            tick.stop("the village has won" if won else "the wolves have won")

    def outcome(self, agents: dict[str, Any]) -> dict[str, bool | None]:
        return {"village_won": self.village.won()}


def game(dealt: list[Role], talk: int, bots: Iterable[Role] = ()) -> World:
    """A world in which `player-i` has the role `dealt[i]`."""
    roles = {f"player-{seat}": role for seat, role in enumerate(dealt)}
    cast = ", ".join(f"{count} {role}" for role, count in sorted(Counter(dealt).items()))
    pack = f" The wolves are: {', '.join(Village(roles).having('wolf'))}."
    agents: dict[str, Agent] = {}
    for name, role in roles.items():
        system = RULES.format(name=name, roles=cast, role=role) + (pack if role == "wolf" else "")
        agents[name] = Bot() if role in bots else Player(role, system)
    # Every day with a vote costs a player, so only a game of failing players reaches this limit.
    return World(Moderator(roles, talk), agents, ticks=len(dealt) * (talk + 2))


@scenario
def werewolf(
    rng: Random,
    players: Annotated[int, Field(ge=3, le=100, description="Wolves included.")] = 8,
    wolves: Annotated[int, Field(ge=1, description="Fewer than half of the players.")] = 2,
    doctor: Annotated[bool, Field(description="One player protects someone each night.")] = True,
    seer: Annotated[bool, Field(description="One player learns a role each night.")] = True,
    talk: Annotated[int, Field(ge=0, le=100, description="Debate turns each day.")] = 4,
    bots: Annotated[
        list[Role] | None, Field(description="The roles that play at random even with a model.")
    ] = None,
) -> World:
    """Wolves hide among villagers, who debate and vote. The roles are Werewolf Arena's."""
    if 2 * wolves >= players:
        message = f"{wolves} wolves among {players} players have won before the game starts."
        raise BadInput(message, f"Have at least {2 * wolves + 1} players, or fewer wolves.")
    counts: dict[Role, int] = {"wolf": wolves, "doctor": doctor, "seer": seer}
    counts["villager"] = players - sum(counts.values())
    return game(rng.sample(list(Counter(counts).elements()), players), talk, bots or ())
