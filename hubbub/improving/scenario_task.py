"""A scenario's text parameter, scored by a measure of the outcome. Each seed is a case."""

import json
import math
from collections.abc import Sequence
from typing import Any

from hubbub.errors import BadInput
from hubbub.improving.tasks import Grade
from hubbub.journal.reader import Episode
from hubbub.journal.reports.naming import leaves
from hubbub.runtime.commands.pool import EpisodeRequest
from hubbub.runtime.commands.runs import plan_for
from hubbub.runtime.loading.scenarios import Scenario
from hubbub.runtime.settings import Config

PARAMS_FILE = "params.json"


class ScenarioTask:
    best_score: float | None = None

    def __init__(self, scenario: Scenario, job: dict[str, Any], config: Config) -> None:
        self._scenario, self._config, self._ticks = scenario, config, job["ticks"]
        self._params: dict[str, Any] = job["params"]
        self._name: str = job["text"]
        self.measure: str = job["measure"]
        self.sign = -1 if job["minimize"] else 1
        self.cases: Sequence[Any] = range(job["cases"])
        described = scenario.describe()
        texts = [k for k, v in described["parameters"].items() if "text" in v["type"].split(" | ")]
        if self._name not in texts:
            message = f"{scenario.name} has no text parameter {self._name!r:.80}."
            fix = f"Give --text one of: {', '.join(texts)}." if texts else "Add one, of type str."
            raise BadInput(message, fix, "unknown_parameter")
        self.text: str = self._params.get(self._name) or ""
        self.about = (
            f"The text is the parameter `{self._name}` of a simulation. "
            f"{described['parameters'][self._name]['description']}\n"
            f"The simulation: {described['description'] or scenario.name}\n"
            f"The aim is a {'lower' if job['minimize'] else 'higher'} `{self.measure}`."
        )

    def request(self, text: str, case: int) -> EpisodeRequest:
        params = self._params if text == self.text else self._params | {self._name: text}
        plan = plan_for(self._scenario, params, self._config.segment(0, case), self._ticks)
        return EpisodeRequest(plan, self._scenario.function, {"seed": case})

    def judge(self, episode: Episode, case: int) -> Grade:
        if episode.status != "finished":
            why = (episode.error or {}).get("message", "").partition("\n")[0]
            return Grade(None, [f"The episode failed: {why}"])
        measures = {k: v for k, v in leaves(episode.outcome) if isinstance(v, int | float)}
        value = measures.get(self.measure, math.nan)
        if not math.isfinite(value):
            listed = ", ".join(list(measures)[:20]) or "none"
            return Grade(None, [f"The outcome has no `{self.measure}`. Its measures: {listed}."])
        outcome = json.dumps(episode.outcome, ensure_ascii=False)
        said = [f"`{self.measure}` was {value}.", f"The outcome: {outcome}"]
        return Grade(self.sign * float(value), said)

    def file_for(self, text: str) -> tuple[str, str]:
        params = self._params | {self._name: text}
        return PARAMS_FILE, json.dumps(params, indent=2, ensure_ascii=False) + "\n"
