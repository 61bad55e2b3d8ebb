"""The episode that writes one report over a batch's facts. Each statement cites its own."""

import asyncio
import json
import math
import re
from decimal import Decimal
from itertools import groupby
from typing import Any

from pydantic import BaseModel, Field

from hubbub import Agent, Arbiter, Message, ModelError, Tick, Turn, World, scenario, tool
from hubbub.actors.asking.tool_calls import MAX_RECORDED_BYTES, episode_input
from hubbub.documents import prompts
from hubbub.documents.checking import numbers
from hubbub.documents.team.messages import why_failed

Said = dict[str, Any]


class Statement(BaseModel):
    text: str = Field(description="One or two sentences, with no ids in them.")
    sources: list[str] = Field(description="The ids of the facts that it rests on, such as F12.")


class Statements(BaseModel):
    statements: list[Statement]


@tool(effect="read", timeout_s=math.inf, max_result_bytes=MAX_RECORDED_BYTES)
async def read_facts() -> str:
    """The batch's facts: a JSON list of each one's id, document and text."""
    return (await episode_input()).decode()


class Reporter(Agent):
    """Facts that do not fit one prompt are noted part by part, and the notes are then combined."""

    system = prompts.REPORTER

    def __init__(self, question: str | None, chunk_characters: int) -> None:
        self.question, self.room, self.dropped = question, chunk_characters, 0

    async def on_task(self, message: Message, turn: Turn[Any, Any]) -> None:
        listed: list[list[str]] = json.loads(await turn.call(read_facts))
        facts = {id: (file, text) for id, file, text in listed}
        blocks = []
        for file, own in groupby((it for it in listed if it[1]), lambda it: it[1]):
            lines = [f"[{id}] {text}" for id, _, text in own]
            blocks += [f"Document {file}\n{text}" for text in self._packed(lines, "\n", 1)]
        totals = "\n".join(f"[{id}] {text}" for id, file, text in listed if not file)
        try:
            texts = self._packed(blocks, "\n\n", 1)
            while len(texts) > 1:
                notes = await self._notes(turn, texts, facts)
                texts = self._packed([note for note in notes if note], "\n", 2)
            text = "\n\n".join([f"Totals over all the documents\n{totals}", *texts])
            said = await self._ask(turn, prompts.report(text, self.question, whole=True), facts)
        except ModelError as error:
            turn.reply(message, {"statements": [], "dropped": 0, "error": why_failed(error)})
        else:
            turn.reply(message, {"statements": said, "dropped": self.dropped, "error": None})

    def _packed(self, texts: list[str], between: str, least: int) -> list[str]:
        groups: list[list[str]] = []
        size = 0
        for text in texts:
            if not groups or (size + len(text) > self.room and len(groups[-1]) >= least):
                groups.append([])
                size = 0
            groups[-1].append(text)
            size += len(text) + len(between)
        return [between.join(group) for group in groups]

    async def _notes(
        self, turn: Turn[Any, Any], texts: list[str], facts: dict[str, tuple[str, str]]
    ) -> list[str]:
        asks = (
            self._ask(turn, prompts.report(it, self.question, whole=False), facts) for it in texts
        )
        notes = []
        for said in await asyncio.gather(*asks, return_exceptions=True):
            if isinstance(said, BaseException):
                raise said
            good = [it for it in said if not it["problem"]]
            self.dropped += len(said) - len(good)
            notes.append("\n".join(f"[{']['.join(it['sources'])}] {it['text']}" for it in good))
        return notes

    async def _ask(
        self, turn: Turn[Any, Any], prompt: str, facts: dict[str, tuple[str, str]]
    ) -> list[Said]:
        """Statements that fail their check go back once."""
        shown = {id: facts[id] for id in re.findall(r"\[([FT]\d+)]", prompt) if id in facts}
        said = await self._checked(turn, prompt, shown)
        if problems := [f"{it['text']} ({it['problem']})" for it in said if it["problem"]]:
            said = await self._checked(turn, prompts.report_again(prompt, problems), shown)
        return said

    async def _checked(
        self, turn: Turn[Any, Any], prompt: str, shown: dict[str, tuple[str, str]]
    ) -> list[Said]:
        answer = await turn.ask(prompt, Statements, context=None)
        return [
            _weighed(it, shown, self.question or "") for it in answer.statements if it.text.strip()
        ]


def _weighed(statement: Statement, shown: dict[str, tuple[str, str]], question: str) -> Said:
    cited = list(dict.fromkeys(source.strip("[] ") for source in statement.sources))
    known = [id for id in cited if id in shown]
    problem = None
    if len(known) < len(cited) or not cited:
        problem = "It cites a fact that there is not." if cited else "It cites no fact."
    else:
        texts = (question, *(f"{shown[id][0] or ''} {shown[id][1]}" for id in known))
        stated = {
            it.size.scaleb(scale) for it in _figures(" ; ".join(texts)) for scale in (0, it.scale)
        }
        stated.add(Decimal(len({shown[id][0] for id in known} - {None})))
        for _, readings in groupby(_figures(statement.text), lambda it: it.start):
            if not any(_is_rounded(number := it, stated) for it in readings):
                problem = f"The facts that it cites do not state the figure {number.size}."
    return {"text": " ".join(statement.text.split()), "sources": known, "problem": problem}


def _figures(text: str) -> list[numbers.Number]:
    found = numbers.figures(numbers.plain(text))
    return sorted(found, key=lambda number: number.start)


def _is_rounded(number: numbers.Number, stated: set[Decimal]) -> bool:
    half = Decimal(5).scaleb(int(number.size.as_tuple().exponent) - 1)
    scales = {number.scale} if number.surely_scaled else {0, number.scale}
    return any(abs(it.scaleb(-scale) - number.size) <= half for it in stated for scale in scales)


class _Reader(Arbiter):
    said: Said = {"statements": [], "dropped": 0, "error": None}

    def open(self, tick: Tick[Any, Any]) -> None:
        tick.send("reporter", {})

    def resolve(self, tick: Tick[Any, Any]) -> None:
        failure = tick.failures.get("reporter")
        self.said = self.said | {"error": str(failure)} if failure else tick.inbox[0].payload

    def outcome(self, agents: dict[str, Any]) -> Said:
        return self.said


@scenario
def report(question: str | None = None, chunk_characters: int = 24_000) -> World:
    """One report, or the answer to a question. The episode's input is the facts."""
    return World(_Reader(), {"reporter": Reporter(question, chunk_characters)}, ticks=1)
