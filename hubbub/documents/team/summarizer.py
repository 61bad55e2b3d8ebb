"""The member that sums a document up."""

import asyncio
from typing import Any, Literal

from hubbub import Agent, ModelError, Turn
from hubbub.documents import prompts
from hubbub.documents.chunks import pages_of
from hubbub.documents.summary import extractive_summary
from hubbub.documents.team.messages import Part, why_failed

SummaryKind = Literal["model", "extractive"]


class Summarizer(Agent):
    system = prompts.SUMMARIZER
    topics = ("text",)
    model = "fast"

    def __init__(self, kind: SummaryKind, chunk_characters: int) -> None:
        self.kind, self.together = kind, summaries_at_once(chunk_characters)

    async def step(self, turn: Turn[Any, Any]) -> None:
        parts: list[Part] = [message.payload for message in turn.inbox]
        if not parts:
            return
        if self.kind == "model":
            try:
                points = await self._summarize(parts, turn)
                return turn.send("arbiter", {"summary": points, "summary_kind": "model"}, "result")
            except ModelError as error:
                reason = (
                    f"The summary is extractive, because the model's failed: {why_failed(error)}"
                )
                turn.send("arbiter", reason, "error")
        points = [piece.text for piece in extractive_summary(pages_of(p.chunk for p in parts))]
        turn.send("arbiter", {"summary": points, "summary_kind": "extractive"}, "result")

    async def _summarize(self, parts: list[Part], turn: Turn[Any, Any]) -> list[str]:
        asks, size = [prompts.summarize(p.text, p.number, p.count) for p in parts], self.together
        while True:
            answers = await asyncio.gather(
                *(turn.ask(prompt, prompts.Summary, context=None) for prompt in asks),
                return_exceptions=True,
            )
            summaries = []
            for answer in answers:
                if isinstance(answer, BaseException):
                    raise answer
                summaries.append(answer.points)
            if len(summaries) == 1:
                return summaries[0]
            asks = [prompts.combine(summaries[i : i + size]) for i in range(0, len(asks), size)]


def summaries_at_once(chunk_characters: int) -> int:
    """How many parts' summaries one ask combines."""
    return max(2, chunk_characters // 1500)
