"""What a batch was asked to do, and which episode each file is."""

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from pydantic import BaseModel

from hubbub.documents.batch.inputs import Listing, list_files, shown
from hubbub.documents.chunks import CHUNK_CHARACTERS
from hubbub.documents.extraction.extract import telling_suffix
from hubbub.documents.extraction.formats import tesseract
from hubbub.documents.schemas.loading import Schema, load_schema
from hubbub.documents.team import documents
from hubbub.errors import BadInput
from hubbub.journal.manifest import FORMAT, Plan
from hubbub.journal.reader import Episode, RunFolder
from hubbub.runtime.commands.folders import place_for
from hubbub.runtime.commands.pool import latest
from hubbub.runtime.loading.scenarios import find_scenario
from hubbub.runtime.settings import Config, PathName, configure
from hubbub.settings.options import Options

Paths = PathName | Iterable[PathName]

# A full answer, with a quote for each value, is far longer than an agent's usual reply.
MAX_TOKENS = 8192
_MAX_CHUNK_CHARACTERS = 200_000  # at four bytes each, within a message's default limit
_CHOICES = ("extract_only", "summary", "ocr", "sample", "chunk_characters")


class BatchOptions(Options, total=False):
    schema: type[BaseModel] | PathName | dict[str, Any] | None
    out: PathName | None
    extract_only: bool
    summary: bool
    ocr: bool
    sample: int | None
    chunk_characters: int


@dataclass(frozen=True)
class BatchPlan:
    """It is the manifest's `job`. Paths are percent-encoded, since JSON cannot hold every name.

    `max_tokens` has the limits that the folder has been run with.
    """

    paths: list[str]
    base: str
    schema: Schema
    own_schema: bool
    extract_only: bool = False
    summary: bool = True
    ocr: bool = False
    sample: int | None = None
    chunk_characters: int = CHUNK_CHARACTERS
    max_tokens: list[int] = field(default_factory=list)

    def __post_init__(self) -> None:
        if self.own_schema and self.extract_only:
            raise BadInput("--extract-only fills no schema.", "Drop --schema or --extract-only.")
        sample, size = self.sample, self.chunk_characters
        if sample is not None and (type(sample) is not int or sample < 1):
            raise BadInput(f"A sample cannot be of {sample!r} files.", "Give 1 or more.")
        if type(size) is not int or not 500 <= size <= _MAX_CHUNK_CHARACTERS:
            fix = f"Give a number from 500 to {_MAX_CHUNK_CHARACTERS:,}."
            raise BadInput(f"A part cannot be of {size!r} characters.", fix)

    def files(self, out: Path | None) -> Listing:
        base, *paths = (unquote(p, errors="surrogateescape") for p in (self.base, *self.paths))
        if paths and not any(os.path.lexists(os.path.join(base, path)) for path in paths):
            fix = f"Put it back, or run `hubbub docs NEW_PATH --out {out}` with the same options."
            raise BadInput(f"{shown(os.path.join(base, paths[0]))} is gone.", fix, "no_documents")
        return list_files(paths, base, out, self.sample)

    def configure(self, options: Mapping[str, Any], kept: Mapping[str, Any] | None) -> Config:
        config = configure(options, kept)
        changes: dict[str, Any] = {}
        if "max_tokens" not in config.settings.model_fields_set:
            changes["max_tokens"] = MAX_TOKENS
        if self.extract_only:
            changes |= {"model": None, "models": {}, "fallback_model": None}
        if self.ocr and not config.settings.address and not tesseract.installed():
            raise BadInput(
                "--ocr needs the program Tesseract, which is not on the PATH.",
                "Install it (apt install tesseract-ocr, brew install tesseract), or drop --ocr.",
                "no_tesseract",
            )
        return replace(config, settings=config.settings.model_copy(update=changes))

    def after(self, folder: RunFolder | None, config: Config) -> "BatchPlan":
        """This order, knowing of the folder's earlier ones."""
        earlier = folder.manifest.job.get("max_tokens", []) if folder else []
        return replace(self, max_tokens=sorted({*earlier, config.settings.max_tokens}))


def take_order(paths: Paths, options: Mapping[str, Any]) -> tuple[BatchPlan, Config, Path]:
    """A call's arguments as an order, the run's settings, and its folder."""
    listed = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    names = [os.fspath(path) for path in listed]
    names = [name if os.path.lexists(name) else os.path.expanduser(name) for name in names]
    for name in names:
        if not os.path.lexists(name):
            raise BadInput(f"There is no {shown(name)!r}.", "Check the path.", "no_documents")
    base, *encoded = (quote(os.fsencode(name)) for name in (os.getcwd(), *names))
    rest = dict(options)
    schema, out = rest.pop("schema", None), rest.pop("out", None)
    choices = {name: rest.pop(name) for name in _CHOICES if name in rest}
    order = BatchPlan(encoded, base, load_schema(schema), schema is not None, **choices)
    return order, order.configure(rest, None), place_for(out, "documents")


class Planner:
    def __init__(self, order: BatchPlan, config: Config) -> None:
        self._order, self._scenario = order, find_scenario(documents)
        self._segment = segment = config.segment(0, 0)
        self.analyzer, self.summarizer = (
            None if model == "offline" else model
            for model in (
                segment.model_for("analyzer", None),
                segment.model_for("summarizer", "fast"),
            )
        )
        self.summary = None
        if order.summary and not order.extract_only:
            self.summary = "model" if self.summarizer else "extractive"
        self._plans: dict[tuple[str, bool, int], Plan] = {}

    def plan(self, name: str, sha256: str, folder: RunFolder | None) -> Plan:
        """A good result stands if it differs only in an option that made no difference to it."""
        order, suffix = self._order, telling_suffix(name)
        wanted = order.ocr, self._segment.asking.max_tokens
        own = self._plan(suffix, *wanted, sha256)
        if folder is None or latest(folder, own) is not None:
            return own
        for ocr in (order.ocr, not order.ocr):
            for max_tokens in order.max_tokens:
                if (ocr, max_tokens) != wanted:
                    plan = self._plan(suffix, ocr, max_tokens, sha256)
                    if _is_good(latest(folder, plan), same_ocr=ocr == order.ocr):
                        return plan
        return own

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
        return found

    def _plan(self, suffix: str, ocr: bool, max_tokens: int, sha256: str) -> Plan:
        order, key = self._order, (suffix, ocr, max_tokens)
        if key not in self._plans:
            asked = {name: order.schema[name] for name in ("about", "fields")}
            fields = json.dumps(asked, sort_keys=True) if self.analyzer else None
            params = {"suffix": suffix, "ocr": ocr, "fields": fields, "summary": self.summary}
            params |= {"text": order.extract_only, "chunk_characters": order.chunk_characters}
            asking = self._segment.asking.model_copy(update={"max_tokens": max_tokens})
            self._plans[key] = Plan(
                format=FORMAT,
                scenario=self._scenario.name,
                code=self._scenario.code,
                params=self._scenario.check(params),
                ticks=None,
                segments=[self._segment.model_copy(update={"asking": asking})],
            )
        return self._plans[key].model_copy(update={"input_hash": sha256})


def _is_good(episode: Episode | None, *, same_ocr: bool) -> bool:
    if episode is None or episode.status != "finished" or episode.outcome["status"] != "ok":
        return False
    return same_ocr or not (episode.outcome["unread_pages"] or episode.outcome["ocr_pages"])
