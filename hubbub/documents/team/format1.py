"""The team of the document batches in format 1, which replay, resume and fork with it.

Every message, prompt and outcome here enters those batches' digests, so none may change. New
batches never use it. A class's tag holds its module's name, and so some state the one they had.
"""

import asyncio
import json
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any

from hubbub import Agent, Arbiter, Kind, Message, ModelError, Tick, Turn, World, scenario, tool
from hubbub.actors.asking.tool_calls import MAX_RECORDED_BYTES
from hubbub.documents import prompts
from hubbub.documents.chunks import CHUNK_CHARACTERS, Chunk, pages_of, split
from hubbub.documents.findings import (
    Finding,
    Findings,
    Merged,
    amend,
    chosen,
    findings_in,
    key_of,
    unverified,
)
from hubbub.documents.quotes import UNSPACED, Source, token_pattern
from hubbub.documents.schemas.answers import answer_model, violations
from hubbub.documents.team.messages import describe_part, schema_in, why_failed
from hubbub.documents.team.parser import read_input
from hubbub.documents.team.summarizer import Summarizer, SummaryKind

Row = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Document:
    __module__ = "hubbub.documents.document"

    status: str = "ok"
    reason: str | None = None
    format: str | None = None
    pages: list[str] = field(default_factory=list)
    title: str | None = None
    author: str | None = None
    unread_pages: list[int] = field(default_factory=list)
    ocr_pages: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class Part:
    number: int
    count: int
    chunk: Chunk

    @property
    def text(self) -> str:
        return self.chunk.text

    def __str__(self) -> str:
        return describe_part(self.number, self.count, self.chunk)


@dataclass(frozen=True)
class Checked:
    """The last word on one part."""

    findings: Findings
    withdrawn: Findings
    note: str | None = None


class _Source(Source):
    token = token_pattern(rf"[^\W\d_⁰¹²³⁴-⁹{UNSPACED}]", r"\w", r"['’\xad]")


@tool(effect="read", timeout_s=math.inf, max_result_bytes=MAX_RECORDED_BYTES)
async def read_document(suffix: str, ocr: bool) -> Document:
    """Take the text out of this episode's file."""
    found = await read_input(suffix, ocr=ocr)
    return Document(*(getattr(found, name) for name in Document.__slots__))


class Parser(Agent):
    def __init__(self, chunk_characters: int) -> None:
        self.chunk_characters = chunk_characters

    async def on_task(self, message: Message, turn: Turn[Any, Any]) -> None:
        document = await turn.call(read_document, **message.payload)
        chunks = split(document.pages, max_characters=self.chunk_characters)
        for number, chunk in enumerate(chunks, 1):
            turn.publish("text", Part(number, len(chunks), chunk), "task", task_id=number)
        turn.reply(message, {"row": _row_of(document), "parts": len(chunks)})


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
            prompt = _revise(self.parts[message.task_id].text, message.payload)
        else:
            part = self.parts[message.task_id] = message.payload
            prompt = prompts.analyze(part.text, part.number, part.count)
        try:
            form = answer_model(schema_in(self.fields), compact=False)
            return Kind.RESULT, findings_in(await turn.ask(prompt, form, context=None))
        except ModelError as error:
            return Kind.ERROR, why_failed(error)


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
        source = _Source([piece.text for piece in pieces], [piece.page for piece in pieces])
        findings = {n: [_checked(f, source) for f in found] for n, found in message.payload.items()}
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


class Editor(Arbiter):
    def __init__(self, task: dict[str, Any], fields: str | None, summary: bool, text: bool) -> None:
        self.task, self.fields, self.wants_summary = task, fields, summary
        self.topics = ("text",) if text else ()
        self.row: Row = _row_of(Document())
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
            row |= _extracted(self.fields, done)
        if self.topics:
            row["text"] = "\n\n".join(filter(None, pages_of(self.chunks))) or None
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


def _revise(text: str, missing: Findings) -> str:
    claims = {
        name: [{"value": finding.value, "quote": finding.quote} for finding in found]
        for name, found in missing.items()
    }
    return (
        f"{prompts.fenced(text)}\n\nThese values were taken from this text, but their quotes are "
        f"not in it:\n{json.dumps(claims, ensure_ascii=False)}\n\nGive each of them again, with "
        "one unbroken passage copied word for word. Leave out a value that the text does not "
        "state. Make every other field null or empty."
    )


def _checked(finding: Finding, source: Source) -> Finding:
    if not (found := source.find(finding.quote, finding.page)):
        return replace(finding, verified=False)
    return Finding(finding.value, found.text, found.page, True, found.before, found.after)


def _joined(chunks: Sequence[Sequence[Finding]]) -> Merged[Finding]:
    kept: list[Finding] = []
    places: dict[object, int] = {}
    for chunk in chunks:
        earlier = len(kept)
        for finding in chunk:
            key = key_of(finding.value)
            if not isinstance(finding.value, str):
                key = key, key_of(finding.quote), finding.page
            place = places.setdefault(key, len(kept))
            if place >= earlier:
                kept.append(finding)
            elif finding.verified and not kept[place].verified:
                kept[place] = finding
    return Merged([finding.value for finding in kept] or None, kept, [])


def _row_of(document: Document) -> Row:
    return {
        "status": document.status,
        "reason": document.reason,
        "format": document.format,
        "pages": len(document.pages),
        "unread_pages": document.unread_pages,
        "ocr_pages": document.ocr_pages,
        "properties": {"title": document.title, "author": document.author},
        "fields": None,
        "evidence": {},
        "conflicts": {},
        "withdrawn": {},
        "flagged": [],
        "violations": [],
        "summary": None,
        "summary_kind": None,
    }


def _extracted(fields: str, done: list[Checked]) -> Row:
    def shown(findings: Findings) -> Row:
        return {name: list(map(asdict, found)) for name, found in findings.items() if found}

    merged = {
        it["name"]: (_joined if it["many"] else partial(chosen, join_lists=False))(
            [c.findings.get(it["name"], ()) for c in done]
        )
        for it in schema_in(fields)["fields"]
    }
    values = {name: it.value for name, it in merged.items()}
    return {
        "fields": values,
        "evidence": shown({name: it.evidence for name, it in merged.items()}),
        "conflicts": shown({name: it.conflicts for name, it in merged.items()}),
        "withdrawn": shown({n: [f for c in done for f in c.withdrawn.get(n, ())] for n in merged}),
        "flagged": [n for n, it in merged.items() if not all(f.verified for f in it.evidence)],
        "violations": violations(schema_in(fields), values),
    }
