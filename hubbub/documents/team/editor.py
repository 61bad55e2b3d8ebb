"""The arbiter that makes a document's row, and the scenario that sets the team up."""

from typing import Any

from hubbub import Agent, Arbiter, Kind, Tick, World, scenario
from hubbub.documents.batch.rows import Row, extracted, row_of
from hubbub.documents.chunks import CHUNK_CHARACTERS, Chunk, pages_of
from hubbub.documents.extraction.document import Document
from hubbub.documents.schemas.loading import CLASS, for_class
from hubbub.documents.team.analyzer import Analyzer
from hubbub.documents.team.checker import Checker
from hubbub.documents.team.messages import Checked, schema_in
from hubbub.documents.team.parser import Parser
from hubbub.documents.team.summarizer import Summarizer, SummaryKind

_REASONS = 3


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
        reasons = [*self.errors, *(checked.note for checked in done if checked.note)]
        if len(reasons) > _REASONS:
            reasons[_REASONS:] = [f"{len(reasons) - _REASONS} more asks failed."]
        if self.fields and done:
            schema, kind = schema_in(self.fields), done[0].kind
            findings, withdrawn = [c.findings for c in done], [c.withdrawn for c in done]
            row |= extracted(for_class(schema, kind), findings, withdrawn)
            if "classes" in schema:
                row["fields"][CLASS] = kind
                reasons += ["It is of none of the classes."] if kind is None else []
        if self.topics:
            row["text"] = Document(pages=pages_of(self.chunks)).text or None
        row["reason"] = " ".join(filter(None, [*reasons, row["reason"]])) or None
        return row | {"status": "error"} if self.errors else row


@scenario
def document(
    suffix: str = "",
    ocr: bool = False,
    vision: bool = False,
    encoding: str | None = None,
    fields: str | None = None,
    instructions: str | None = None,
    known_class: str | None = None,
    ladder: list[str] | None = None,
    summary: SummaryKind | None = None,
    text: bool = False,
    chunk_characters: int = CHUNK_CHARACTERS,
) -> World:
    """The team for one file. `fields` is a loaded schema, as JSON.

    The file's name is no parameter, so that a copy or a new name is not paid for again.
    """
    team: dict[str, Agent] = {"parser": Parser(chunk_characters, for_model=not text)}
    if fields:
        team["analyzer"] = Analyzer(fields, instructions, known_class, ladder)
        team["checker"] = Checker(fields)
    if summary:
        team["summarizer"] = Summarizer(summary, chunk_characters)
    task = {"suffix": suffix, "ocr": ocr, "vision": vision, "encoding": encoding}
    return World(Editor(task, fields, bool(summary), text), team, ticks=5)
