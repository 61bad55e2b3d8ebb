"""The member that fills in the schema from each part."""

import asyncio
import json
from typing import Any

from hubbub import Agent, Kind, Message, ModelError, Turn
from hubbub.documents import prompts
from hubbub.documents.checking.values import Context
from hubbub.documents.findings import CheckedFindings, Findings, check, findings_in, unverified
from hubbub.documents.schemas.answers import answer_model
from hubbub.documents.schemas.loading import CLASS, Schema, for_class
from hubbub.documents.team.checker import source_of
from hubbub.documents.team.messages import Analysis, Part, schema_in, why_failed
from hubbub.documents.team.parts import halves


class Analyzer(Agent):
    """With classes it first asks which one the first part is of, unless a person has said."""

    topics = ("text",)

    def __init__(
        self,
        fields: str,
        instructions: str | None,
        known_class: str | None,
        ladder: list[str] | None,
    ) -> None:
        self.fields, self.kind, self.model = fields, known_class, ladder
        self.system = prompts.analyzer(instructions)
        self.parts: dict[object, Part] = {}

    async def step(self, turn: Turn[Any, Any]) -> None:
        """Handlers would take the parts of a long document one after another."""
        if not turn.inbox:
            return
        classed: Findings = {}
        if not self.parts and self.kind is None and "classes" in (schema := schema_in(self.fields)):
            try:
                first = turn.inbox[0].payload
                prompt = prompts.classify(first.text)
                classed = await self._ask(turn, prompt, for_class(schema, None), first)
            except ModelError as error:
                for message in turn.inbox:
                    turn.send("checker", why_failed(error), Kind.ERROR, task_id=message.task_id)
                return
            self.kind = classed[CLASS][0].value if classed[CLASS] else None
        answers = await asyncio.gather(*(self._answer(message, turn) for message in turn.inbox))
        for message, answer in zip(turn.inbox, answers, strict=True):
            if isinstance(answer, ModelError):
                turn.send("checker", why_failed(answer), Kind.ERROR, task_id=message.task_id)
            else:
                analysis, classed = Analysis(classed | answer, self.kind), {}
                turn.send("checker", analysis, Kind.RESULT, task_id=message.task_id)

    @property
    def _schema(self) -> Schema:
        schema = schema_in(self.fields)
        return schema["classes"].get(self.kind, {"fields": []}) if "classes" in schema else schema

    async def _answer(self, message: Message, turn: Turn[Any, Any]) -> Findings | ModelError:
        try:
            if message.kind is Kind.REVISE:
                return await self._revise(turn, self.parts[message.task_id], message.payload)
            part = self.parts[message.task_id] = message.payload
            return await self._analyze(turn, part) if self._schema["fields"] else {}
        except ModelError as error:
            return error

    async def _analyze(self, turn: Turn[Any, Any], part: Part) -> Findings:
        """A part is split if the model cannot take it, or has no room for all of its items.

        The halves are asked in turn, so that a limit that no split can meet is soon given up on.
        """
        try:
            prompt = prompts.analyze(part.text, part.number, part.count)
            return await self._ask(turn, prompt, self._schema, part)
        except ModelError as error:
            has_lists = '"array"' in json.dumps(self._schema["fields"])  # at any depth
            too_long = error.code == "overflow" or (error.code == "cut_off" and has_lists)
            if not too_long or not (smaller := halves(part)):
                raise
        return _together([await self._analyze(turn, half) for half in smaller])

    async def _revise(self, turn: Turn[Any, Any], part: Part, flagged: CheckedFindings) -> Findings:
        # On a ladder, only the last model's answers are left to be revised.
        last = self.model[-1] if isinstance(self.model, list) else None
        prompt, form = prompts.revise(part.text, flagged), answer_model(self._schema)
        try:
            return findings_in(await turn.ask(prompt, form, context=None, model=last))
        except ModelError as error:
            if error.code != "cut_off" or max(map(len, flagged.values())) < 2:
                raise
        first = {name: found[: len(found) // 2] for name, found in flagged.items() if found[1:]}
        second = {name: found[len(found) // 2 :] for name, found in flagged.items()}
        return _together([await self._revise(turn, part, half) for half in (first, second)])

    async def _ask(self, turn: Turn[Any, Any], prompt: str, schema: Schema, part: Part) -> Findings:
        def borne_out(answer: Any) -> str | None:
            failed = unverified(
                check(findings_in(answer), schema, source_of(part), Context(part.text))
            )
            return f"The quotes do not bear out: {', '.join(failed)}." if failed else None

        form, test = answer_model(schema), borne_out if self.model else None
        return findings_in(await turn.ask(prompt, form, context=None, good_enough=test))


def _together(answers: list[Findings]) -> Findings:
    return {name: [f for answer in answers for f in answer[name]] for name in answers[0]}
