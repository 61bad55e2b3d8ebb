"""What a batch would cost, counted from its text with no call made and no file written."""

import asyncio
import json
import math
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, Unpack

from pydantic import BaseModel

from hubbub.actors.asking.context import tokens_in
from hubbub.documents import prompts
from hubbub.documents.batch.corrections import Corrections
from hubbub.documents.batch.entries import BatchEntries, BatchEntry
from hubbub.documents.batch.options import BatchOptions, BatchPlan, Inputs, gather, take_order
from hubbub.documents.batch.planning import Planner
from hubbub.documents.batch.rows import STATUSES
from hubbub.documents.extraction import reader
from hubbub.documents.extraction.document import Document
from hubbub.documents.schemas.answers import answer_model
from hubbub.documents.schemas.loading import Schema, for_class
from hubbub.documents.team.parser import read_as_one
from hubbub.documents.team.parts import parts_of
from hubbub.documents.team.summarizer import summaries_at_once
from hubbub.journal.reader import RunFolder
from hubbub.models.prices import Prices
from hubbub.models.protocol import Tokens
from hubbub.runtime.commands.folders import cell_of
from hubbub.runtime.commands.pool import latest
from hubbub.runtime.result import Figures
from hubbub.runtime.session.session import complete
from hubbub.runtime.settings import Config

# A reply's length cannot be counted beforehand, so these are assumed.
_VALUE_TOKENS = 60
_LIST_ITEMS = 5
_SUMMARY_TOKENS = 200
_PICTURE_TOKENS = 1600
_PAGE_CHARACTERS = 2400
_READERS = 4


def estimate_documents(paths: Inputs, **options: Unpack[BatchOptions]) -> Figures:
    """Count the files, calls, tokens and price of `process_documents` with the same arguments.

    Files that `out` has already are `skipped`. `cost_usd` assumes replies of usual length, and
    `high_cost_usd` that each is as long as `max_tokens` allows and each part is revised. Both are
    None without a model that has a price. With no model, the tokens are those that one would use.
    """
    with take_order(paths, options) as (order, config, path, items), ExitStack() as stack:
        earlier = BatchPlan.of(path) if (path / "manifest.json").exists() else None
        entries = stack.enter_context(BatchEntries(order.encoding))
        hidden = gather(entries, order, path, items)
        folder = stack.enter_context(RunFolder(path)) if earlier else None
        count = _Count(order.after(earlier, config), config, folder)
        complete(count.add_all(iter(entries)))
        return Figures({"dry_run": True, "files": len(entries), "hidden": hidden} | count.figures())


class _Count:
    def __init__(self, order: BatchPlan, config: Config, folder: RunFolder | None) -> None:
        self._order, self._settings, self._folder = order, config.settings, folder
        self._planner, self._prices = Planner(order, config), Prices(config.settings.prices)
        self._corrections = Corrections(folder) if folder else None
        self._viewer = config.segment(0, 0).model
        self._statuses: dict[str, str] = {}
        self._files: Counter[str] = Counter()
        """By cell, or by status for those that have none."""
        self._totals = Counter(skipped=0, characters=0, calls=0, input_tokens=0, output_tokens=0)
        self._usd, self._high_usd, self._priced = list[float](), list[float](), True
        self._notes: list[str] = []
        system, schema = prompts.analyzer(order.instructions), order.schema
        self._summary_tokens = _tokens(prompts.SUMMARIZER, prompts.Summary)
        self._class_tokens = _tokens(system, answer_model(for_class(schema, None)))
        # No document's class is known yet, so each is counted as the dearest.
        largest = max(schema.get("classes", {"": schema}).values(), key=_values)
        self._analysis_tokens = _tokens(system, answer_model(largest))
        self._answer_tokens = _values(largest) * _VALUE_TOKENS

    async def add_all(self, entries: Iterator[BatchEntry]) -> None:
        async def lane() -> None:
            for entry in entries:
                await self._add(entry)

        await asyncio.gather(*(lane() for _ in range(_READERS)))

    async def _add(self, entry: BatchEntry) -> None:
        if entry.refusal:
            self._files[entry.refusal.status] += 1
            return
        plan, _ = self._planner.plan(entry, self._folder, self._corrections)
        self._files[cell := cell_of(plan)] += 1
        if self._files[cell] > 1:
            self._totals["skipped"] += 1
            return
        episode = latest(self._folder, plan) if self._folder else None
        if episode and episode.status == "finished" and episode.outcome["status"] != "error":
            self._totals["skipped"] += 1
            self._statuses[cell] = episode.outcome["status"]
            return
        how: dict[str, Any] = {
            name: plan.params.get(name) for name in ("ocr", "vision", "encoding")
        }
        try:
            document = await reader.read(f"file{entry.suffix}", entry.load(), **how)
        except OSError:
            document = Document("error")
        self._statuses[cell] = document.status
        self._totals["characters"] += len(document.text)
        if not (self._order.extract_only or self._notes) and (note := read_as_one(document)):
            self._notes.append(f"{entry.name}: {note}")
        usd = high_usd = 0.0
        settings, prices = self._settings, self._prices
        for model, sent, reply, tries in self._asks(document):
            reply, batch = min(reply, settings.max_tokens), settings.batch_api
            self._totals.update(calls=1, input_tokens=sent, output_tokens=reply)
            if model is None or not prices.known(model):
                self._priced = False
                continue
            usd += prices.cost(model, Tokens(sent, reply), batch=batch)
            high_usd += tries * prices.cost(model, Tokens(sent, settings.max_tokens), batch=batch)
        self._usd.append(usd)
        self._high_usd.append(high_usd)

    def _asks(self, document: Document) -> Iterator[tuple[str | None, int, int, int]]:
        """The model, the tokens each way, and how often it may be asked."""
        order, planner = self._order, self._planner
        pages = list(document.pages)
        for number, _ in document.pictures:
            pages[number - 1] = "x" * _PAGE_CHARACTERS
            yield self._viewer, _PICTURE_TOKENS, tokens_in(pages[number - 1]), 1
        if order.extract_only:
            return
        parts = parts_of(replace(document, pages=pages), order.chunk_characters)
        for part in parts:
            sent = tokens_in(prompts.analyze(part.text, part.number, part.count))
            if part.number == 1 and "classes" in order.schema:
                yield planner.analyzer, self._class_tokens + sent, _VALUE_TOKENS, 1
            if planner.analyzer or not planner.summarizer:
                yield planner.analyzer, self._analysis_tokens + sent, self._answer_tokens, 2
            if order.summary:
                yield planner.summarizer, self._summary_tokens + sent, _SUMMARY_TOKENS, 1
        left, size = len(parts), summaries_at_once(order.chunk_characters)
        while order.summary and left > 1:
            for start in range(0, left, size):
                sent = self._summary_tokens + min(size, left - start) * _SUMMARY_TOKENS
                yield planner.summarizer, sent, _SUMMARY_TOKENS, 1
            left = math.ceil(left / size)

    def figures(self) -> dict[str, object]:
        counts = Figures(dict.fromkeys(STATUSES, 0))
        for key, files in self._files.items():
            counts[self._statuses.get(key, key)] += files
        usd, high = (
            round(math.fsum(costs), 6) if self._priced else None
            for costs in (self._usd, self._high_usd)
        )
        return {"counts": counts, **self._totals, "cost_usd": usd, "high_cost_usd": high} | {
            "warnings": [*self._planner.warnings(), *self._notes]
        }


def _tokens(system: str, form: type[BaseModel]) -> int:
    return tokens_in(system + json.dumps(form.model_json_schema()))


def _values(schema: Schema) -> int:
    return sum(_LIST_ITEMS if field["many"] else 1 for field in schema["fields"])
