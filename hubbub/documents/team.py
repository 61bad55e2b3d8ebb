"""One document's episode: a parser, an analyzer, a checker and a summarizer.

The parser publishes the text in parts, each a task. The analyzer answers each to the checker, who
sends back once what has no true quote. The arbiter merges the parts into the document's row.
"""

import asyncio
import json
import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal
from weakref import WeakKeyDictionary

from pydantic import BaseModel

from hubbub import Agent, Arbiter, Kind, Message, ModelError, Tick, Turn, World, scenario, tool
from hubbub.actors.asking.tool_calls import MAX_RECORDED_BYTES, episode_input
from hubbub.documents import prompts
from hubbub.documents.batch.rows import Row, extracted, row_of
from hubbub.documents.chunks import CHUNK_CHARACTERS, Chunk, pages_of, split
from hubbub.documents.extraction import reader
from hubbub.documents.extraction.document import Document
from hubbub.documents.findings import Findings, amend, check, findings_in, unverified
from hubbub.documents.quotes import Source
from hubbub.documents.schemas.answers import answer_model
from hubbub.documents.schemas.loading import Schema
from hubbub.documents.summary import extractive_summary

SummaryKind = Literal["model", "extractive"]

# An episode waits for a reader before it fetches its file, so that few files are in memory.
_FETCHED_AT_ONCE = 8
_fetching: WeakKeyDictionary[object, asyncio.Semaphore] = WeakKeyDictionary()


@dataclass(frozen=True)
class Part:
    number: int
    count: int
    chunk: Chunk

    def __str__(self) -> str:
        first, last = self.chunk.pieces[0].page, self.chunk.pieces[-1].page
        pages = f"page {first}" if first == last else f"pages {first} to {last}"
        return "the text" if self.count == 1 else f"part {self.number} of {self.count} ({pages})"


@dataclass(frozen=True)
class Checked:
    """The last word on one part."""

    findings: Findings
    withdrawn: Findings
    note: str | None = None


# The reader keeps time itself, from when it takes the file and not while the file waits.
@tool(timeout_s=math.inf, max_result_bytes=MAX_RECORDED_BYTES)
async def read_document(suffix: str, ocr: bool) -> Document:
    """Take the text out of this episode's file."""
    loop = asyncio.get_running_loop()
    if loop not in _fetching:
        _fetching[loop] = asyncio.Semaphore(_FETCHED_AT_ONCE)
    async with _fetching[loop]:
        try:
            data = await episode_input()
        except OSError as error:
            return Document("error", f"The file cannot be read: {error}.")
        return await reader.read(f"file{suffix}", data, ocr=ocr)


class Parser(Agent):
    def __init__(self, chunk_characters: int) -> None:
        self.chunk_characters = chunk_characters

    async def on_task(self, message: Message, turn: Turn[Any, Any]) -> None:
        document = await turn.call(read_document, **message.payload)
        chunks = split(document.pages, max_characters=self.chunk_characters)
        for number, chunk in enumerate(chunks, 1):
            turn.publish("text", Part(number, len(chunks), chunk), "task", task_id=number)
        turn.reply(message, {"row": row_of(document), "parts": len(chunks)})


class Analyzer(Agent):
    system = prompts.ANALYZER
    topics = ("text",)

    def __init__(self, fields: str) -> None:
        self.fields = fields
        self.parts: dict[object, Part] = {}

    async def step(self, turn: Turn[Any, Any]) -> None:
        """Handlers would take the parts of a long document one after another."""
        answers = await asyncio.gather(*(self._answer(message, turn) for message in turn.inbox))
        for message, (kind, payload) in zip(turn.inbox, answers, strict=True):
            turn.send("checker", payload, kind, task_id=message.task_id)

    async def _answer(self, message: Message, turn: Turn[Any, Any]) -> tuple[Kind, object]:
        if message.kind is Kind.REVISE:
            prompt = prompts.revise(self.parts[message.task_id].chunk, message.payload)
        else:
            part = self.parts[message.task_id] = message.payload
            prompt = prompts.analyze(part.chunk, part.number, part.count)
        try:
            return Kind.RESULT, findings_in(
                await turn.ask(prompt, _form(self.fields), context=None)
            )
        except ModelError as error:
            return Kind.ERROR, _why(error)


class Checker(Agent):
    """It asks no model: a quote is in the text that the analyzer was shown, or it is not."""

    topics = ("text",)

    def __init__(self) -> None:
        self.parts: dict[object, Part] = {}
        self.sent_back: dict[object, Findings] = {}

    def on_task(self, message: Message, turn: Turn[Any, Any]) -> None:
        self.parts[message.task_id] = message.payload

    async def on_result(self, message: Message, turn: Turn[Any, Any]) -> None:
        if len(self.parts) > 1:
            await asyncio.sleep(0)  # A long document must not hold up the others on its worker.
        pieces = self.parts[message.task_id].chunk.pieces
        source = Source([piece.text for piece in pieces], [piece.page for piece in pieces])
        findings = check(message.payload, source)
        if message.task_id in self.sent_back:
            turn.send(
                "arbiter", Checked(*amend(self.sent_back[message.task_id], findings)), "result"
            )
        elif missing := unverified(findings):
            self.sent_back[message.task_id] = findings
            turn.reply(message, missing, "revise")
        else:
            turn.send("arbiter", Checked(findings, {}), "result")

    def on_error(self, message: Message, turn: Turn[Any, Any]) -> None:
        part = self.parts[message.task_id]
        if message.task_id in self.sent_back:
            note = f"The revision of {part} failed: {message.payload}"
            turn.send("arbiter", Checked(self.sent_back[message.task_id], {}, note), "result")
        else:
            turn.send("arbiter", f"The analysis of {part} failed: {message.payload}", "error")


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
                reason = f"The summary is extractive, because the model's failed: {_why(error)}"
                turn.send("arbiter", reason, "error")
        points = [piece.text for piece in extractive_summary(pages_of(p.chunk for p in parts))]
        turn.send("arbiter", {"summary": points, "summary_kind": "extractive"}, "result")

    async def _summarize(self, parts: list[Part], turn: Turn[Any, Any]) -> list[str]:
        asks, size = [prompts.summarize(p.chunk, p.number, p.count) for p in parts], self.together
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


class Editor(Arbiter):
    def __init__(self, task: dict[str, Any], fields: str | None, summary: bool, text: bool) -> None:
        self.task, self.fields, self.wants_summary = task, fields, summary
        self.topics = ("text",) if text else ()
        self.row: Row = row_of(Document())
        self.parts = 0
        self.chunks: list[Chunk] = []
        self.checked: dict[Any, Checked | None] = {}
        self.errors: list[str] = []

    def open(self, tick: Tick[Any, Any]) -> None:
        if tick.number == 0:
            tick.send("parser", self.task)

    def resolve(self, tick: Tick[Any, Any]) -> None:
        for message in tick.inbox:
            failed, payload = message.kind is Kind.ERROR, message.payload
            if message.sender == "checker":
                self.checked[message.task_id] = None if failed else payload
            if failed:
                self.errors.append(payload)
            elif message.topic:
                self.chunks.append(payload.chunk)
            elif message.sender == "parser":
                self.row, self.parts = payload["row"], payload["parts"]
            elif message.sender == "summarizer":
                self.row |= payload
        if tick.failures:
            self.errors = [f"The {name} failed: {why}" for name, why in tick.failures.items()]
        waiting = (self.fields and len(self.checked) < self.parts) or (
            self.wants_summary and self.row["summary"] is None
        )
        if tick.failures or not self.parts or not waiting:
            tick.stop("error" if self.errors else self.row["status"])

    def outcome(self, agents: dict[str, Any]) -> Row:
        row = dict(self.row)
        done = [checked for _, checked in sorted(self.checked.items()) if checked]
        if self.fields and done:
            findings, withdrawn = [c.findings for c in done], [c.withdrawn for c in done]
            row |= extracted(_schema(self.fields), findings, withdrawn)
        if self.topics:
            row["text"] = Document(pages=pages_of(self.chunks)).text or None
        reasons = [*self.errors, *(checked.note for checked in done if checked.note)]
        if len(reasons) > 3:
            reasons[3:] = [f"{len(reasons) - 3} more asks failed."]
        row["reason"] = " ".join(filter(None, [*reasons, row["reason"]])) or None
        return row | {"status": "error"} if self.errors else row


@scenario
def documents(
    suffix: str = "",
    ocr: bool = False,
    fields: str | None = None,
    summary: SummaryKind | None = None,
    text: bool = False,
    chunk_characters: int = CHUNK_CHARACTERS,
) -> World:
    """The team for one file. `fields` is a loaded schema, as JSON.

    The file's name is no parameter, so that a copy or a new name is not paid for again.
    """
    team: dict[str, Agent] = {"parser": Parser(chunk_characters)}
    if fields:
        team |= {"analyzer": Analyzer(fields), "checker": Checker()}
    if summary:
        team["summarizer"] = Summarizer(summary, chunk_characters)
    return World(Editor({"suffix": suffix, "ocr": ocr}, fields, bool(summary), text), team, ticks=5)


def summaries_at_once(chunk_characters: int) -> int:
    """How many parts' summaries one ask combines."""
    return max(2, chunk_characters // 1500)


@lru_cache(maxsize=32)
def _schema(fields: str) -> Schema:
    return dict(json.loads(fields))


@lru_cache(maxsize=32)
def _form(fields: str) -> type[BaseModel]:
    return answer_model(_schema(fields))


def _why(error: ModelError) -> str:
    why = " ".join(error.message.split())
    why = f"{why[:300].rstrip('.')}{'…' if len(why) > 300 else '.'}"
    return f"{why} Raise --max-tokens." if "token limit" in why else why
