"""Tries a text on some cases, as episodes of the search's folder. None is ever run twice."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from hubbub.errors import BadInput
from hubbub.improving.rewriter import rewrite
from hubbub.improving.tasks import Grade, Task
from hubbub.journal.reader import Episode
from hubbub.journal.writer import Journal
from hubbub.runtime.commands.pool import EpisodeRequest, Play, latest
from hubbub.runtime.commands.runs import plan_for
from hubbub.runtime.loading.scenarios import find_scenario
from hubbub.runtime.settings import Config

# How much of one case the model that rewrites the text is shown.
_EXCHANGES, _REMARKS, _CHARACTERS = 4, 12, 3000


@dataclass(frozen=True)
class GradedCase:
    verdict: Grade
    episode: int | None


class Trials:
    def __init__(self, task: Task, journal: Journal, config: Config, play: Play) -> None:
        self._task, self._journal, self._config, self._play = task, journal, config, play

    async def of(self, text: str, cases: Sequence[Any]) -> list[GradedCase]:
        try:
            requests = [self._task.request(text, case) for case in cases]
        except BadInput as error:
            if text == self._task.text:
                raise
            return [GradedCase(Grade(None, [str(error)]), None) for _ in cases]
        episodes = zip(await self._ended(requests), cases, strict=True)
        return [GradedCase(self._task.judge(it, case), it.number) for it, case in episodes]

    async def rewritten(self, prompt: str, number: int) -> dict[str, str | None]:
        """A model's `reply` to a request for a better text, or the `error` that it met."""
        params = {"about": self._task.about, "prompt": prompt}
        plan = plan_for(find_scenario(rewrite), params, self._config.segment(0, number), None)
        [episode] = await self._ended([EpisodeRequest(plan, rewrite, {"round": number})])
        return episode.outcome or {"reply": None, "error": (episode.error or {}).get("message")}

    async def examples(self, trials: Sequence[GradedCase]) -> list[dict[str, Any]]:
        """What was asked and answered in each, with its misses and the repairs that it needed."""
        return list(map(self._example, trials))

    def _example(self, trial: GradedCase) -> dict[str, Any]:
        journal, remarks, asked, answered = self._journal, list(trial.verdict.feedback), [], []
        rows = [] if trial.episode is None else list(journal.call_rows.of(trial.episode))
        rows = [row for row in rows if row["kind"] == "model" and row["purpose"] != "summary"]
        rows.sort(key=lambda row: (row["tick"], row["agent"], row["number"], row["step"]))
        for row in rows[:: max(1, len(rows) // _EXCHANGES)][:_EXCHANGES]:
            call = journal.call(row)
            reply = (call["result"] or {}).get("reply") or {}
            asked.append(_cut(call["request"]["entries"][-1].get("text", "")))
            answered.append(_cut(reply.get("text", "")))
        remarks += dict.fromkeys(
            f"A reply of {row['agent']} was sent back: {row['invalid']}"
            for row in rows
            if row["invalid"]
        )
        feedback = "\n".join(map(_cut, remarks[:_REMARKS]))
        return {"Inputs": asked, "Generated Outputs": answered, "Feedback": feedback}

    async def _ended(self, requests: list[EpisodeRequest]) -> list[Episode]:
        """A failed episode stays failed, so that a resumed search takes the same path."""
        kept = [latest(self._journal, it.plan) for it in requests]
        pairs = zip(requests, kept, strict=True)
        if wanted := [it for it, episode in pairs if not episode or episode.status == "paused"]:
            await self._play(wanted)
        return [episode for it in requests if (episode := latest(self._journal, it.plan))]


def _cut(text: str) -> str:
    half = _CHARACTERS // 2
    return text if len(text) <= _CHARACTERS else f"{text[:half]} […] {text[-half:]}"
