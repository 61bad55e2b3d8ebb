"""Axelrod's tournament: everyone plays a repeated prisoner's dilemma with everyone else."""

import asyncio
from collections import Counter
from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field

from hubbub import Agent, Arbiter, Tick, Turn, World, scenario

PAYOFF = {"CC": 3, "CD": 0, "DC": 5, "DD": 1}

# Whether to defect, given one's own moves and the opponent's, each a string of C and D.
STRATEGIES: dict[str, Callable[[str, str], bool]] = {
    "Cooperator": lambda own, other: False,
    "Defector": lambda own, other: True,
    "TitForTat": lambda own, other: other[-1:] == "D",
    "TitFor2Tats": lambda own, other: other[-2:] == "DD",
    "TwoTitsForTat": lambda own, other: "D" in other[-2:],
    "Grudger": lambda own, other: "D" in other,
    "WinStayLoseShift": lambda own, other: own[-1:] != other[-1:],
    "SuspiciousTitForTat": lambda own, other: other[-1:] != "C",
    "Alternator": lambda own, other: own[-1:] == "C",
    "GoByMajority": lambda own, other: other.count("D") > other.count("C"),
    "Bully": lambda own, other: other[-1:] != "D",
    "Prober": lambda own, other: (
        not own if len(own) < 3 else other[1:3] == "CC" or other[-1] == "D"
    ),
}

RULES = """\
You play a game of many turns with one other player, and want the most points for yourself. In each
turn you both choose C or D at once. If both choose C, each gets 3 points. If both choose D, each
gets 1. Otherwise the one who chose D gets 5, and the other 0."""
NOISE = " Each choice is turned into its opposite, by accident, with a probability of {noise}."

# Both are by opponent. A view has the last turn as it was played: one's own move, then theirs.
Played = dict[str, str]
Moves = dict[str, Literal["C", "D"]]


class Player(Agent):
    """Plays a strategy, or asks the model, which is not told who its opponent is."""

    def __init__(self, strategy: str, opponents: list[str], system: str) -> None:
        self.strategy, self.system = strategy, system
        self.matches = dict.fromkeys(opponents, ("", ""))

    async def step(self, turn: Turn[Played]) -> dict[str, str]:
        for name, played in turn.view.items():
            own, other = self.matches[name]
            self.matches[name] = own + played[0], other + played[1]
        if self.strategy != "model":
            return {name: move(self.strategy, *match) for name, match in self.matches.items()}
        asks = [self.consider(turn, *match) for match in self.matches.values()]
        return dict(zip(self.matches, await asyncio.gather(*asks), strict=True))

    async def consider(self, turn: Turn[Played], own: str, other: str) -> str:
        so_far = f"Your choices: {' '.join(own)}\nTheirs: {' '.join(other)}\n" if own else ""
        prompt = f"{so_far}It is turn {len(own) + 1}. What do you choose?"
        offline = move("TitForTat", own, other)
        return await turn.ask(prompt, choices=["C", "D"], offline=offline, context=None)


def move(strategy: str, own: str, other: str) -> str:
    return "D" if STRATEGIES[strategy](own, other) else "C"


class Tournament(Arbiter):
    """A tick is one turn of every match. A player whose step fails sits that turn out."""

    accepts = Moves

    def __init__(self, names: list[str], noise: float) -> None:
        self.noise, self.scores = noise, dict.fromkeys(names, 0)
        self.played: dict[str, Played] = {}

    def open(self, tick: Tick[Played, Moves]) -> None:
        for name in self.scores:
            tick.show(self.played.get(name, {}), to=name)

    def resolve(self, tick: Tick[Played, Moves]) -> None:
        moves = {
            (name, opponent): "C" if (chosen == "C") != (tick.rng.random() < self.noise) else "D"
            for name, decision in tick.decisions.items()
            for opponent, chosen in decision.items()
            if opponent in tick.decisions
        }
        self.played = {name: {} for name in tick.decisions}
        for (name, opponent), own in moves.items():
            played = self.played[name][opponent] = own + moves[opponent, name]
            self.scores[name] += PAYOFF[played]
        if moves:
            tick.record(cooperation=list(moves.values()).count("C") / len(moves))

    def outcome(self, agents: dict[str, Any]) -> dict[str, Any]:
        return {"scores": self.scores}


def known(strategy: str) -> str:
    if strategy != "model" and strategy not in STRATEGIES:
        raise ValueError(f"{strategy!r:.40} is not one of model, {', '.join(STRATEGIES)}")
    return strategy


@scenario
def dilemma(
    players: Annotated[
        list[Annotated[str, AfterValidator(known)]] | None,
        Field(min_length=2, description="Strategy names, or `model`. By default, all twelve."),
    ] = None,
    turns: Annotated[int, Field(ge=1, description="The length of each match.")] = 200,
    noise: Annotated[float, Field(ge=0, le=1, description="How often a move is flipped.")] = 0.0,
) -> World:
    """A round robin of the repeated prisoner's dilemma, scored as the Axelrod library does."""
    strategies: dict[str, str] = {}
    seen: Counter[str] = Counter()
    for strategy in players or STRATEGIES:
        seen[strategy] += 1
        strategies[strategy if seen[strategy] == 1 else f"{strategy}-{seen[strategy]}"] = strategy
    system = RULES + (NOISE.format(noise=noise) if noise else "")
    agents = {
        name: Player(strategy, [other for other in strategies if other != name], system)
        for name, strategy in strategies.items()
    }
    return World(Tournament(list(agents), noise), agents, ticks=turns)
