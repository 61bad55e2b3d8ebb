"""GEPA's search, with episodes as its evaluations.

It is seeded, and all that it hears is in the journal. So a resume runs it again from the start,
at no cost as far as the record goes.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from gepa.api import optimize
from gepa.core.adapter import EvaluationBatch, ProposalFn
from gepa.core.result import GEPAResult

from hubbub.errors import HubbubError
from hubbub.improving.bridge import WaitFor, in_thread
from hubbub.improving.tasks import Task
from hubbub.improving.trials import GradedCase, Trials

# From this many cases on, those that give feedback are not those that choose among the texts.
_SPLIT_FROM = 20
# A step whose cases are all right already asks for no new text.
_STEPS_A_ROUND = 10
_CASES_A_STEP = 3


@dataclass
class Found:
    """The best text on the search's own cases, of those that `rounds` proposals led to."""

    text: str
    rounds: int = 0
    errors: list[str] = field(default_factory=list)
    """Why each round that gave no text did not."""


async def search(task: Task, trials: Trials, cases: Sequence[Any], rounds: int) -> Found:
    half = len(cases) // 2
    taught, ranked = (cases[:half], cases[half:]) if len(cases) >= _SPLIT_FROM else (cases, cases)
    scores = [it.verdict.score for it in await trials.of(task.text, ranked)]
    worst, found = min((it for it in scores if it is not None), default=0.0), Found(task.text)

    def is_over(gepa_state: Any) -> bool:
        return bool(found.rounds >= rounds or gepa_state.i >= rounds * _STEPS_A_ROUND)

    def work(wait_for: WaitFor) -> str:
        adapter = _Adapter(trials, wait_for, worst, found)
        result: GEPAResult[None, int] = optimize(
            {"text": task.text},
            trainset=list(taught),
            valset=list(ranked),
            adapter=adapter,
            reflection_lm=adapter.rewrite,
            reflection_minibatch_size=_CASES_A_STEP,
            skip_perfect_score=task.best_score is not None,
            perfect_score=task.best_score or 0.0,
            stop_callbacks=[is_over],
            logger=adapter,
            track_best_outputs=False,
            seed=0,
        )
        return str(result.candidates[result.best_idx]["text"])

    found.text = await in_thread(work)
    return found


class _Adapter:
    """A case that has no score counts as the `worst` that today's text had."""

    propose_new_texts: ProposalFn | None = None

    def __init__(self, trials: Trials, wait_for: WaitFor, worst: float, found: Found) -> None:
        self._trials, self._wait_for, self._worst, self._found = trials, wait_for, worst, found

    def evaluate(
        self, batch: list[Any], candidate: dict[str, str], capture_traces: bool = False
    ) -> EvaluationBatch[GradedCase, None]:
        tried: list[GradedCase] = self._wait_for(lambda: self._trials.of(candidate["text"], batch))
        scores = [self._worst if it.verdict.score is None else it.verdict.score for it in tried]
        return EvaluationBatch([None] * len(tried), scores, tried)

    def make_reflective_dataset(
        self,
        candidate: dict[str, str],
        eval_batch: EvaluationBatch[GradedCase, None],
        components_to_update: list[str],
    ) -> Mapping[str, Sequence[Mapping[str, Any]]]:
        return {
            "text": self._wait_for(lambda: self._trials.examples(eval_batch.trajectories or []))
        }

    def rewrite(self, prompt: Any) -> str:
        self._found.rounds += 1
        said = self._wait_for(lambda: self._trials.rewritten(prompt, self._found.rounds))
        if said["reply"] is None:
            self._found.errors.append(str(said["error"]))
            raise HubbubError(str(said["error"]))  # GEPA goes on to its next step.
        return str(said["reply"])

    def log(self, message: str) -> None:
        """Its account of each step is in the journal already, as episodes."""
