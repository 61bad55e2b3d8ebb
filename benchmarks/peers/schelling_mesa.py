"""Schelling in Mesa, on the rules of Hubbub's `schelling`.

    python schelling_mesa.py AGENTS SIZE RADIUS HOMOPHILY TICKS SEED... [--in-turn]

Everyone judges the same town. Those who want to move then all leave their cells, and each takes a
random empty one. With --in-turn each moves before the next leaves, as in Mesa's own example.
"""

import argparse
import json
from statistics import fmean
from time import perf_counter

import mesa
from mesa.discrete_space import CellAgent, OrthogonalMooreGrid


class Resident(CellAgent):
    def __init__(self, model: "Town", cell, group: int) -> None:
        super().__init__(model)
        self.cell, self.group = cell, group

    def look_around(self) -> None:
        groups = [it.group for it in self.cell.get_neighborhood(radius=self.model.radius).agents]
        self.around = len(groups)
        self.share = groups.count(self.group) / max(1, self.around)


class Town(mesa.Model):
    def __init__(self, rules: argparse.Namespace, seed: int) -> None:
        super().__init__(seed=seed)
        self.radius, self.homophily, self.in_turn = rules.radius, rules.homophily, rules.in_turn
        self.grid = OrthogonalMooreGrid((rules.size, rules.size), capacity=1, random=self.random)
        cells = self.random.sample(list(self.grid.all_cells), rules.agents)
        for number, cell in enumerate(cells):
            Resident(self, cell, number % 2)
        for cell in self.grid.all_cells:  # Mesa caches these, which is counted as set-up.
            cell.get_neighborhood(radius=self.radius)
        self.agents.do("look_around")

    def segregation(self) -> float:
        return fmean(it.share for it in self.agents if it.around)

    def step(self) -> None:
        self.last_segregation = self.segregation()
        movers = [it for it in self.agents if it.share < self.homophily]
        self.random.shuffle(movers)
        for mover in () if self.in_turn else movers:
            mover.cell = None
        for mover in movers:
            mover.cell = self.grid.select_random_empty_cell()
        self.agents.do("look_around")
        self.running = bool(movers)


def main(rules: argparse.Namespace) -> None:
    finals, steps, run_s = [], 0, 0.0
    for seed in rules.seeds:
        town = Town(rules, seed)
        began = perf_counter()
        while town.running and town.steps < rules.ticks:
            town.step()
        run_s += perf_counter() - began
        steps += town.steps * rules.agents
        finals.append(town.segregation())
    print(
        json.dumps({"run_s": run_s, "steps_per_s": steps / run_s, "steps": steps, "finals": finals})
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    for name in ("agents", "size", "radius", "homophily", "ticks"):
        parser.add_argument(name, type=float if name == "homophily" else int)
    parser.add_argument("seeds", type=int, nargs="+")
    parser.add_argument("--in-turn", action="store_true")
    main(parser.parse_args())
