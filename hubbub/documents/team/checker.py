"""The member that holds each value to its quote, and each quote to the text."""

import asyncio
from dataclasses import replace
from typing import Any

from hubbub import Agent, Message, Turn
from hubbub.documents.checking.values import Context
from hubbub.documents.findings import (
    CheckedFindings,
    Evidence,
    amend,
    check,
    unverified,
    with_repeats_flagged,
)
from hubbub.documents.quotes import Source
from hubbub.documents.schemas.loading import CLASS, for_class
from hubbub.documents.team.messages import Analysis, Checked, Part, schema_in


class Checker(Agent):
    """It asks no model, and looks only in the text that the analyzer was shown."""

    topics = ("text",)

    def __init__(self, fields: str) -> None:
        self.fields = fields
        self.parts: dict[object, Part] = {}
        self.sent_back: dict[object, Checked] = {}

    def on_task(self, message: Message, turn: Turn[Any, Any]) -> None:
        self.parts[message.task_id] = message.payload

    async def on_result(self, message: Message, turn: Turn[Any, Any]) -> None:
        if len(self.parts) > 1:
            await asyncio.sleep(0)  # A long document must not hold up the others on its worker.
        part, schema = self.parts[message.task_id], schema_in(self.fields)
        analysis: Analysis = message.payload
        findings = check(
            analysis.findings, for_class(schema, analysis.kind), source_of(part), Context(part.text)
        )
        failed = unverified(findings)
        if "classes" in schema:  # The fields have been taken for this class, so it must stay.
            failed.pop(CLASS, None)
        if first := self.sent_back.get(message.task_id):
            kept = {name: found for name, found in first.findings.items() if name not in findings}
            asked = {name: first.findings[name] for name in findings}
            amended, withdrawn = amend(asked, findings)
            self._pass_on(turn, part, Checked(kept | amended, analysis.kind, withdrawn))
        elif failed:
            self.sent_back[message.task_id] = Checked(findings, analysis.kind)
            turn.reply(message, failed, "revise")
        else:
            self._pass_on(turn, part, Checked(findings, analysis.kind))

    def on_error(self, message: Message, turn: Turn[Any, Any]) -> None:
        part = self.parts[message.task_id]
        if first := self.sent_back.get(message.task_id):
            note = f"The revision of {part} failed: {message.payload}"
            self._pass_on(turn, part, replace(first, note=note))
        else:
            turn.send("arbiter", f"The analysis of {part} failed: {message.payload}", "error")

    def _pass_on(self, turn: Turn[Any, Any], part: Part, checked: Checked) -> None:
        findings = with_repeats_flagged(checked.findings, source_of(part))
        findings = _against_ocr(findings, part) if part.copied else findings
        turn.send("arbiter", replace(checked, findings=findings), "result")


def source_of(part: Part) -> Source:
    texts = [piece.text for piece in part.chunk.pieces]
    if part.heading:
        texts[0] = f"{part.heading}\n{texts[0]}"
    return Source(texts, [piece.page for piece in part.chunk.pieces])


def _against_ocr(findings: CheckedFindings, part: Part) -> CheckedFindings:
    """A model's copy of a picture is no proof: only OCR can confirm a quote from it."""
    copied = dict(part.copied)
    pieces = part.chunk.pieces
    proof = Source([copied.get(p.page, p.text) for p in pieces], [p.page for p in pieces])

    def confirmed(finding: Evidence) -> Evidence:
        if not finding.verified or proof.find(finding.quote, finding.page):
            return finding
        return replace(finding, verified=False, checked="nothing")

    return {name: list(map(confirmed, found)) for name, found in findings.items()}
