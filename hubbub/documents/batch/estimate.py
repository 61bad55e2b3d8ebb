"""What a batch would cost, counted from its text with no call made and no file written."""

import asyncio
import json
import math
from collections import Counter
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Unpack

from pydantic import BaseModel

from hubbub.actors.asking.context import tokens_in
from hubbub.documents import prompts
from hubbub.documents.batch.inputs import content_of
from hubbub.documents.batch.planning import BatchOptions, BatchPlan, Paths, Planner, take_order
from hubbub.documents.batch.rows import STATUSES
from hubbub.documents.chunks import split
from hubbub.documents.extraction import reader
from hubbub.documents.extraction.document import Document
from hubbub.documents.schemas.answers import answer_model
from hubbub.documents.team import summaries_at_once
from hubbub.errors import BadInput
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
_READERS = 4


def estimate_documents(paths: Paths, **options: Unpack[BatchOptions]) -> Figures:
    """Count the files, calls, tokens and price of `process_documents` with the same arguments.

    Files that `out` has already are `skipped`. `cost_usd` assumes replies of usual length, and
    `high_cost_usd` that each is as long as `max_tokens` allows and each part is revised. Both are
    None without a model that has a price. With no model, the tokens are those that one would use.
    """
    return complete(_estimate(*take_order(paths, options)))


async def _estimate(order: BatchPlan, config: Config, path: Path) -> Figures:
    listing = order.files(path)
    with RunFolder(path) if (path / "manifest.json").exists() else nullcontext() as folder:
        if folder and folder.manifest.kind != "docs":
            what = f"{path} already holds a {folder.manifest.kind} folder."
            raise BadInput(what, "Choose another --out.", "out_exists")
        count, names = _Count(order.after(folder, config), config, folder), iter(listing.names)

        async def lane() -> None:
            for name in names:
                await count.add(name, listing.path(name))

        await asyncio.gather(*(lane() for _ in range(_READERS)))
    return Figures(
        {"dry_run": True, "files": len(listing.names), "hidden": listing.hidden} | count.figures()
    )


class _Count:
    def __init__(self, order: BatchPlan, config: Config, folder: RunFolder | None) -> None:
        self._order, self._settings, self._folder = order, config.settings, folder
        self._planner, self._prices = Planner(order, config), Prices(config.settings.prices)
        self._statuses: dict[str, str] = {}
        self._files: Counter[str] = Counter()
        """By cell, or by status for those that have none."""
        self._totals = Counter(skipped=0, characters=0, calls=0, input_tokens=0, output_tokens=0)
        self._usd, self._high_usd, self._priced = list[float](), list[float](), True
        forms: list[type[BaseModel]] = [answer_model(order.schema), prompts.Summary]
        self._analysis_tokens, self._summary_tokens = (
            tokens_in(system + json.dumps(form.model_json_schema()))
            for system, form in zip((prompts.ANALYZER, prompts.SUMMARIZER), forms, strict=True)
        )
        values = sum(_LIST_ITEMS if field["many"] else 1 for field in order.schema["fields"])
        self._answer_tokens = values * _VALUE_TOKENS

    async def add(self, name: str, path: str) -> None:
        if isinstance(content := content_of(path), Document):
            self._files[content.status] += 1
            return
        plan = self._planner.plan(name, content.sha256, self._folder)
        self._files[cell := cell_of(plan)] += 1
        if self._files[cell] > 1:
            self._totals["skipped"] += 1
            return
        episode = latest(self._folder, plan) if self._folder else None
        if episode and episode.status == "finished" and episode.outcome["status"] != "error":
            self._totals["skipped"] += 1
            self._statuses[cell] = episode.outcome["status"]
            return
        try:
            document = await reader.read(name, content.load(), ocr=self._order.ocr)
        except OSError:
            document = Document("error")
        self._statuses[cell] = document.status
        self._totals["characters"] += len(document.text)
        usd = high_usd = 0.0
        settings, prices = self._settings, self._prices
        for model, sent, reply, tries in () if self._order.extract_only else self._asks(document):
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
        chunks = split(document.pages, max_characters=order.chunk_characters)
        for number, chunk in enumerate(chunks, 1):
            sent = tokens_in(prompts.analyze(chunk, number, len(chunks)))
            if planner.analyzer or not planner.summarizer:
                yield planner.analyzer, self._analysis_tokens + sent, self._answer_tokens, 2
            if order.summary:
                yield planner.summarizer, self._summary_tokens + sent, _SUMMARY_TOKENS, 1
        left, size = len(chunks), summaries_at_once(order.chunk_characters)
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
            "warnings": self._planner.warnings()
        }
