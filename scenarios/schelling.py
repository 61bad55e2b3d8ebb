"""Schelling's model of segregation: whoever has too few like neighbours moves elsewhere."""

from random import Random
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from hubbub import (
    Agent,
    Arbiter,
    ArrayCrowd,
    ArrayTurn,
    BadInput,
    Crowd,
    Population,
    Tick,
    Turn,
    World,
    scenario,
)
from hubbub.worlds import Grid

COLOURS = ("blue", "orange")
SYSTEM = "You live in a town of blue and orange households, and choose each year whether to move."


def wants_to_move(like: Any, around: Any, homophily: float) -> Any:
    """For one resident, or for a column of them. Without neighbours, the share of like is 0."""
    return like / np.maximum(around, 1) < homophily


class Residents(Population):
    def __init__(self, homophily: float) -> None:
        self.homophily = homophily

    def step(self, turn: ArrayTurn) -> Any:
        return wants_to_move(turn.views["like"], turn.views["around"], self.homophily)


class Thinker(Agent):
    """A resident whom the model plays. Without one, it follows the rule."""

    system = SYSTEM

    def __init__(self, homophily: float) -> None:
        self.homophily = homophily

    async def step(self, turn: Turn[dict[str, int], bool]) -> bool:
        like, around, own = (turn.view[key] for key in ("like", "around", "group"))
        prompt = (
            f"Your household is {COLOURS[own]}. Of your {around} neighbours, {like} are "
            f"{COLOURS[own]} and {around - like} are {COLOURS[1 - own]}. Do you move to an empty "
            "house that is picked at random?"
        )
        rule = bool(wants_to_move(like, around, self.homophily))
        return await turn.ask(prompt, bool, offline=rule)


class Town(Arbiter):
    accepts = bool

    def __init__(self, grid: Grid, group: Any, radius: int) -> None:
        self.grid, self.group, self.radius = grid, group, radius
        self.look_around()

    def look_around(self) -> None:
        self.around = self.grid.sum_around(1, self.radius)
        orange = self.grid.sum_around(self.group, self.radius)
        self.like = np.where(self.group == 1, orange, self.around - orange)

    def segregation(self) -> float | None:
        """The mean share of like neighbours, among those who have any."""
        social = self.around > 0
        return float(np.mean(self.like[social] / self.around[social])) if social.any() else None

    def open(self, tick: Tick) -> None:
        self.grid.show(tick, group=self.group, like=self.like, around=self.around)

    def resolve(self, tick: Tick[Any, bool]) -> None:
        # The picture and the figure are of the town that the residents have just judged.
        tick.picture(self.grid, colour=self.group)
        decisions = tick.crowd("resident").decisions
        ruled = self.grid.members(decisions)[decisions.values]
        thinking = self.grid.members([name for name, moves in tick.decisions.items() if moves])
        movers = np.concatenate([ruled, thinking])
        tick.record(segregation=self.segregation(), moving=len(movers))
        self.grid.scatter(movers, rng=tick.rng)
        self.look_around()
        if not len(movers) and not tick.failures:
            tick.stop("nobody moves")

    def outcome(self, agents: dict[str, Any]) -> dict[str, float | None]:
        return {"segregation": self.segregation()}


@scenario
def schelling(
    rng: Random,
    agents: Annotated[int, Field(ge=1, description="How many residents there are.")] = 2000,
    size: Annotated[int, Field(ge=1, le=10_000, description="Cells along each side.")] = 50,
    radius: Annotated[int, Field(ge=1, le=100, description="How far neighbours reach.")] = 1,
    homophily: Annotated[
        float, Field(ge=0, le=1, description="The share of like neighbours that each one wants.")
    ] = 0.4,
    minority: Annotated[float, Field(ge=0, le=1, description="The share that is orange.")] = 0.5,
    thinkers: Annotated[int, Field(ge=0, description="How many of them the model plays.")] = 0,
) -> World:
    """Residents with a mild wish for like neighbours end up far apart, as in Schelling's model."""
    if thinkers > agents:
        raise BadInput(f"There are {thinkers} thinkers among {agents} agents.", "Have fewer.")
    if agents > size * size:
        message = f"{agents:,} residents do not fit into {size} by {size} cells."
        raise BadInput(message, "Raise size, or lower agents.")
    crowds = [
        ArrayCrowd("resident", agents - thinkers, lambda index: Residents(homophily)),
        Crowd("thinker", thinkers, lambda index: Thinker(homophily)),
    ]
    grid, group = Grid(size, size), np.zeros(agents, int)
    group[rng.sample(range(agents), round(agents * minority))] = 1
    for crowd in crowds:
        grid.add(crowd, rng=rng)
    return World(Town(grid, group, radius), crowds, ticks=20)
