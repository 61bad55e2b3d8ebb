"""Which episode each document is."""

import json
from collections.abc import Iterator
from itertools import product
from typing import Any

from hubbub.documents.batch.corrections import Corrections
from hubbub.documents.batch.entries import BatchEntry
from hubbub.documents.batch.options import BatchPlan
from hubbub.documents.schemas.loading import CLASS
from hubbub.documents.team import format1
from hubbub.documents.team.editor import document
from hubbub.journal.manifest import FORMAT, Plan
from hubbub.journal.reader import Episode, RunFolder
from hubbub.runtime.commands.pool import latest
from hubbub.runtime.loading.code import Function
from hubbub.runtime.loading.scenarios import find_scenario
from hubbub.runtime.settings import Config

Params = dict[str, Any]

_FORMAT_1_SUFFIXES = (".pdf", ".docx", ".pptx", ".xlsx", ".html", ".md", ".csv")
_FORMAT_1_PARAMS = ("suffix", "ocr", "fields", "summary", "text", "chunk_characters")


class Planner:
    def __init__(self, order: BatchPlan, config: Config, *, resuming: bool = False) -> None:
        self._order, self.resuming = order, resuming
        self._segment = segment = config.segment(0, 0)
        self.analyzer, self.summarizer = (
            None if model == "offline" or order.extract_only else model
            for model in (
                segment.model_for("analyzer", order.ladder[-1] if order.ladder else None),
                segment.model_for("summarizer", "fast"),
            )
        )
        self.summary = None
        if order.summary and not order.extract_only:
            self.summary = "model" if self.summarizer else "extractive"
        asked = {
            key: order.schema[key] for key in order.schema.keys() & {"about", "fields", "classes"}
        }
        self.fields = json.dumps(asked, sort_keys=True) if self.analyzer else None
        self._plans: dict[object, Plan] = {}

    def plan(
        self, entry: BatchEntry, folder: RunFolder | None, corrections: Corrections | None
    ) -> tuple[Plan, Function]:
        """A good result stands if it differs only in an option that made no difference to it."""
        order = self._order
        params: Params = {"suffix": entry.suffix, "ocr": order.ocr, "vision": order.vision}
        params |= {"encoding": order.encoding, "fields": self.fields, "summary": self.summary}
        params |= {"instructions": order.instructions or None, "text": order.extract_only}
        params |= {"chunk_characters": order.chunk_characters, "ladder": order.ladder}
        if corrections and "classes" in order.schema:
            known = corrections.of(entry.name, entry.sha256, is_row="row" in entry.facts).get(CLASS)
            params["known_class"] = known and known.value
        own = self._plan(document, params, self._segment.asking.max_tokens, entry)
        if folder is None or latest(folder, own) is not None:
            return own, document
        for function, other, max_tokens in self._others(params):
            episode = latest(folder, plan := self._plan(function, other, max_tokens, entry))
            same_reading = (other["ocr"], other.get("vision", False)) == (order.ocr, order.vision)
            if _is_good(episode, same_reading=same_reading):
                return plan, function
            # What a batch in format 1 had begun goes on with its own team, whose calls it has.
            begun = episode is not None and (self.resuming or episode.status == "paused")
            if begun and same_reading and max_tokens == self._segment.asking.max_tokens:
                return plan, function
        return own, document

    def _others(self, params: Params) -> Iterator[tuple[Function, Params, int]]:
        order = self._order
        is_plain = not (
            order.instructions or order.encoding or order.ladder or "classes" in order.schema
        )
        for ocr, max_tokens in product((order.ocr, not order.ocr), order.max_tokens):
            for vision in (order.vision, not order.vision):
                yield document, params | {"ocr": ocr, "vision": vision}, max_tokens
            if is_plain:
                old = {name: params[name] for name in _FORMAT_1_PARAMS} | {"ocr": ocr}
                old["suffix"] = old["suffix"] if old["suffix"] in _FORMAT_1_SUFFIXES else ""
                yield format1.documents, old, max_tokens

    def warnings(self) -> list[str]:
        order, found = self._order, []
        if self.analyzer == "random":
            found.append("The model is random: every value and summary is noise.")
        if order.own_schema and not self.analyzer:
            found.append("The schema's fields are not filled, as there is no model. Pass --model.")
        if unchecked := order.schema["unchecked"]:
            found.append(
                f"The schema's own validators are not run: {', '.join(unchecked)}. Its types and "
                "constraints are checked."
            )
        if passed := order.schema.get("passed_over"):
            more = f"; and {len(passed) - 5} more" if passed[5:] else ""
            found.append(f"Left out of the schema: {'; '.join(passed[:5])}{more}.")
        return found

    def _plan(self, function: Function, params: Params, max_tokens: int, entry: BatchEntry) -> Plan:
        if (key := (function, max_tokens, *params.values())) not in self._plans:
            scenario = find_scenario(function)
            asking = self._segment.asking.model_copy(update={"max_tokens": max_tokens})
            changes: Params = {"asking": asking}
            if function is format1.documents:  # It knew a user's own backend only by its name.
                changes["backends"] = {}
            self._plans[key] = Plan(
                format=FORMAT,
                scenario=scenario.name,
                code=scenario.code,
                params=scenario.check(params),
                ticks=None,
                segments=[self._segment.model_copy(update=changes)],
            )
        return self._plans[key].model_copy(update={"input_hash": entry.sha256})


def _is_good(episode: Episode | None, *, same_reading: bool) -> bool:
    if episode is None or episode.status != "finished" or episode.outcome["status"] != "ok":
        return False
    scans = ("unread_pages", "ocr_pages", "vision_pages")
    return same_reading or not any(map(episode.outcome.get, scans))
