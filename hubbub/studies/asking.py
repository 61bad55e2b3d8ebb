"""The one-tick world in which a survey's or a judge's questions are asked."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic_core import to_jsonable_python

from hubbub.actors.agent import Agent
from hubbub.actors.arbiter import Arbiter
from hubbub.actors.asking.ask import NO_ANSWER
from hubbub.actors.asking.schemas import form_of
from hubbub.actors.turn import Turn
from hubbub.actors.world import World, scenario
from hubbub.errors import BadInput, ModelError
from hubbub.models.spec import model_of

Answered = dict[str, Any]


@dataclass(frozen=True)
class Question:
    """One question of a survey. Its answer is text, a valid `schema`, or one of `choices`.

    With no model, `offline` is the answer, or a function that is given the agent and returns it.
    """

    text: str
    schema: Any = None
    choices: Sequence[Any] | None = None
    offline: Any = NO_ANSWER

    def __post_init__(self) -> None:
        if not isinstance(self.text, str) or not self.text.strip():
            raise BadInput(
                f"A question cannot be {self.text!r:.60}.", "Give text that is not empty."
            )

    def __deepcopy__(self, memo: object) -> "Question":
        return self


def json_schema(question: Question) -> dict[str, Any] | None:
    return form_of(question.schema, question.choices).schema


def fields_of(question: Question) -> list[str]:
    return list((json_schema(question) or {}).get("properties", ()))


def label_of(model: str | None) -> str:
    return model_of(model or "offline").label


class Answerer(Agent):
    """Answers each of its questions apart from the others. One that fails loses only itself."""

    questions: dict[str, Question]

    async def step(self, turn: Turn[Any, Any]) -> dict[str, Answered]:
        prompts = [await self._prompt(turn, it) for it in self.questions.values()]
        pairs = zip(self.questions.values(), prompts, strict=True)
        answers = await asyncio.gather(*(self._answer(turn, *it) for it in pairs))
        return dict(zip(self.questions, answers, strict=True))

    async def _prompt(self, turn: Turn[Any, Any], question: Question) -> str:
        return question.text

    async def _answer(self, turn: Turn[Any, Any], question: Question, prompt: str) -> Answered:
        options: dict[str, Any] = {"choices": question.choices, "offline": question.offline}
        try:
            answer = await turn.ask(prompt, question.schema, remember=False, **options)
        except ModelError as error:
            return {"answer": None, "error": error.message}
        return {"answer": to_jsonable_python(answer, fallback=str), "error": None}


class _Collector(Arbiter):
    """Its outcome has each agent's answers by question, or why its step failed."""

    def resolve(self, tick: Any) -> None:
        self._answers = dict(tick.decisions) | {k: str(it) for k, it in tick.failures.items()}

    def outcome(self, agents: dict[str, Any]) -> Any:
        return self._answers


def world_of(agents: dict[str, Agent]) -> Callable[[], World]:
    @scenario
    def inquiry() -> World:
        return World(_Collector(), agents, ticks=1)

    return inquiry
