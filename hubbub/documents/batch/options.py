"""What a batch was asked to do, and the documents that this comes to."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from hubbub.documents.batch import register, tables
from hubbub.documents.batch.entries import BatchEntries
from hubbub.documents.batch.inputs import File, list_files, location_of, shown
from hubbub.documents.chunks import CHUNK_CHARACTERS
from hubbub.documents.extraction.formats import tesseract
from hubbub.documents.review.labels import SheetSource
from hubbub.documents.schemas.loading import Schema, SchemaSource, load_classes, load_schema
from hubbub.errors import BadInput
from hubbub.journal.manifest import TIERS, read_manifest
from hubbub.journal.reader import RunFolder
from hubbub.models.protocol import Backend
from hubbub.models.spec import Model, window_of
from hubbub.runtime.commands.folders import place_for
from hubbub.runtime.settings import Config, PathName, configure
from hubbub.settings.options import Options

Inputs = PathName | Iterable[Any]

# Where a folder keeps the items that were given from Python, so that it can be resumed.
ITEMS = "items.jsonl"
# A full answer, with a quote for each value, is far longer than an agent's usual reply.
MAX_TOKENS = 8192
_MIN_CHUNK_CHARACTERS = 500
_MAX_CHUNK_CHARACTERS = 200_000  # at four bytes each, within a message's default limit
_MAX_INSTRUCTIONS = 50_000
_CHOICES = (
    "extract_only",
    "ocr",
    "vision",
    "encoding",
    "instructions",
    "sample",
    "chunk_characters",
)


class BatchOptions(Options, total=False):
    schema: SchemaSource | None
    classes: Mapping[str, SchemaSource | None] | None
    instructions: str | None
    ladder: Sequence[str | Model | Backend] | None
    out: PathName | None
    base: PathName | None
    rows: str | Sequence[str] | bool | None
    only: Iterable[str] | None
    corrections: SheetSource | None
    extract_only: bool
    summary: bool | None
    ocr: bool
    vision: bool
    encoding: str | None
    sample: int | None
    chunk_characters: int


@dataclass(frozen=True)
class BatchPlan:
    """It is the manifest's `job`. Paths are percent-encoded, since JSON cannot hold every name.

    With `items`, the documents are those in the folder's `items.jsonl`. `max_tokens` has the limits
    that the folder has been run with.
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
    rows: list[str] = field(default_factory=list)
    items: bool = False
    only: list[str] | None = None
    vision: bool = False
    encoding: str | None = None
    instructions: str | None = None
    ladder: tuple[str, ...] | None = None
    """The names under which the run's settings have the models for the fields, cheapest first."""

    @classmethod
    def of(cls, folder: PathName) -> "BatchPlan":
        """The plan of a batch's latest command."""
        manifest = read_manifest(path := Path(folder).expanduser())
        if manifest.kind != "docs":
            what = f"{path} was written by `{manifest.kind}`, and holds no documents."
            raise BadInput(what, "Choose another folder.", "out_exists")
        return cls(**manifest.job)

    def __post_init__(self) -> None:
        object.__setattr__(self, "ladder", self.ladder and tuple(self.ladder))
        if self.own_schema and self.extract_only:
            raise BadInput("--extract-only fills no schema.", "Drop --schema or --extract-only.")
        sample, size = self.sample, self.chunk_characters
        if sample is not None and (type(sample) is not int or sample < 1):
            raise BadInput(f"A sample cannot be of {sample!r} files.", "Give 1 or more.")
        if type(size) is not int or not _MIN_CHUNK_CHARACTERS <= size <= _MAX_CHUNK_CHARACTERS:
            fix = f"Give a number from {_MIN_CHUNK_CHARACTERS} to {_MAX_CHUNK_CHARACTERS:,}."
            raise BadInput(f"A part cannot be of {size!r} characters.", fix)
        if not isinstance(text := self.instructions or "", str) or len(text) > _MAX_INSTRUCTIONS:
            fix = f"Give a text of at most {_MAX_INSTRUCTIONS:,} characters."
            raise BadInput(f"The instructions cannot be {text!r:.60}.", fix)
        try:
            "".encode("utf-8" if self.encoding is None else self.encoding)
        except (LookupError, TypeError):
            fix = "Give one such as utf-8, cp1252 or shift_jis."
            raise BadInput(f"There is no encoding {self.encoding!r}.", fix) from None

    def configure(self, options: Mapping[str, Any], kept: Mapping[str, Any] | None) -> Config:
        config = configure(options, kept)
        changes: dict[str, Any] = {}
        if "max_tokens" not in config.settings.model_fields_set:
            changes["max_tokens"] = MAX_TOKENS
        if self.extract_only and not self.vision:
            changes |= {"model": None, "models": {}, "fallback_model": None}
        if self.vision and config.segment(0, 0).model in (None, "offline"):
            raise BadInput("--vision needs a model that reads pictures.", "Pass --model.")
        steps = {config.segment(0, 0).model_for("analyzer", it) for it in self.ladder or ()}
        if None in steps or (len(steps) > 1 and steps & {"offline", "random"}):
            fix = "Name a model at each step, or set its tier with --tier."
            raise BadInput("A step of the ladder is no model.", fix)
        if self.ocr and not config.settings.address and not tesseract.installed():
            raise BadInput(
                "--ocr needs the program Tesseract, which is not on the PATH.",
                "Install it (apt install tesseract-ocr, brew install tesseract), or drop --ocr.",
                "no_tesseract",
            )
        config = config.naming(filter(None, steps))
        return replace(config, settings=config.settings.model_copy(update=changes))

    def after(self, earlier: "BatchPlan | None", config: Config) -> "BatchPlan":
        """This plan, knowing of the folder's earlier ones."""
        used = earlier.max_tokens if earlier else []
        return replace(self, max_tokens=sorted({*used, config.settings.max_tokens}))

    def whole_folders(self) -> list[str]:
        """The folders of which this command lists every file."""
        base, paths = self._named()
        if self.sample is not None or self.only is not None:
            return []
        return [os.path.realpath(it) for p in paths if os.path.isdir(it := os.path.join(base, p))]

    def files(self, out: Path, items: Path | None) -> tuple[list[File], int]:
        """The files to read, and how many hidden entries were left out."""
        rows = tuple(self.rows)
        if self.items:
            return [File(ITEMS, str(items or out / ITEMS), ITEMS.encode(), rows)], 0
        base, paths = self._named()
        if paths and not any(os.path.lexists(os.path.join(base, path)) for path in paths):
            fix = f"Put it back, or run `hubbub docs NEW_PATH --out {out}` with the same options."
            raise BadInput(f"{shown(os.path.join(base, paths[0]))} is gone.", fix, "no_documents")
        names, hidden = list_files(paths, base, out, None if rows else self.sample)
        found = ((name, os.path.join(base, name)) for name in names)
        return [File(name, path, location_of(path), rows) for name, path in found], hidden

    def _named(self) -> tuple[str, list[str]]:
        base, *paths = (unquote(p, errors="surrogateescape") for p in (self.base, *self.paths))
        return base, paths


@contextmanager
def take_order(
    inputs: Inputs, options: Mapping[str, Any]
) -> Iterator[tuple[BatchPlan, Config, Path, Path | None]]:
    """A call's arguments as a plan, the run's settings, its folder, and a file of its items."""
    rest = {name: value for name, value in options.items() if name != "corrections"}
    path, schema = place_for(rest.pop("out", None), "documents"), rest.pop("schema", None)
    if (classes := rest.pop("classes", None)) is not None and schema is not None:
        raise BadInput("Each class has a schema of its own.", "Drop --schema or --class.")
    base = os.path.abspath(os.path.expanduser(rest.pop("base", None) or "."))
    rows, only, summary = (rest.pop(name, None) for name in ("rows", "only", "summary"))
    names, items = _sorted_out(inputs, rows)
    columns = ["text"] if rows is True else [rows] if isinstance(rows, str) else list(rows or ())
    order = BatchPlan(
        ladder=_ladder(rest),
        paths=[quote(os.fsencode(_existing(name, base, bool(rows)))) for name in names],
        base=quote(os.fsencode(base)),
        schema=load_schema(schema) if classes is None else load_classes(classes),
        own_schema=schema is not None or classes is not None,
        summary=not columns if summary is None else summary,
        rows=list(map(str, columns)),
        items=items is not None,
        only=None if only is None else sorted([only] if isinstance(only, str) else only),
        **{name: rest.pop(name) for name in _CHOICES if name in rest},
    )
    config = order.configure(rest, None)
    if "chunk_characters" not in options:
        order = replace(order, chunk_characters=_part_size(order, config))
    if items is None:
        yield order, config, path, None
        return
    with tempfile.TemporaryDirectory() as scratch:
        tables.save_items(items, columns[0], path / ITEMS, saved := Path(scratch, ITEMS))
        yield order, config, path, saved


def check_options(options: Mapping[str, Any]) -> None:
    """Raise `BadInput` for options that no batch could run with."""
    with take_order([], options):
        pass


def gather(
    entries: BatchEntries,
    order: BatchPlan,
    path: Path,
    items: Path | None,
    *,
    resuming: bool = False,
) -> int:
    """Add a command's documents to `entries`. Gives the number of hidden entries left out."""
    files, hidden = order.files(path, items)
    left: tuple[list[File], set[str]] = [], set()
    if (path / "manifest.json").exists():
        with RunFolder(path) as folder:
            files = register.with_own_names(files, folder)
            left = register.unfinished(folder, files) if resuming else left
    if (only := None if order.only is None else set(order.only)) is not None:
        starts = {it[:n] for it in only for n, sign in enumerate(f"{it}/") if sign in "/#"}
        files = [file for file in files if shown(file.name) in starts]
    entries.add(files, only)
    if only is not None and (unknown := only.difference(entry.name for entry in entries)):
        fix = "Give the names that the results have under `file`."
        raise BadInput(f"There is no document {min(unknown)!r}.", fix, "no_documents")
    if order.sample is not None:
        entries.sample(order.sample)
    entries.add(*left)
    return hidden


def _part_size(order: BatchPlan, config: Config) -> int:
    """A part takes about a third of the smallest context window that a model is known to have."""
    segment = config.segment(0, 0)
    models = (segment.model_for("analyzer", it) for it in (None, "fast", *(order.ladder or ())))
    windows = (window_of(model) for model in models if model)
    return max(_MIN_CHUNK_CHARACTERS, min([CHUNK_CHARACTERS, *filter(None, windows)]))


def _ladder(options: dict[str, Any]) -> tuple[str, ...] | None:
    """Move the option `ladder` into `models`, so that its steps get keys and prices as tiers do."""
    if (steps := options.pop("ladder", None)) is None:
        return None
    if not isinstance(steps, list | tuple) or len(steps) < 2:
        fix = "Give the cheapest first, as in --ladder CHEAP --ladder DEAR."
        raise BadInput("A ladder needs two models or more.", fix)
    options["models"] = models = dict(options.get("models") or {})
    names = []
    for number, step in enumerate(steps, 1):
        is_name = isinstance(step, str) and (step in TIERS or step in models)
        names.append(step if is_name else f"ladder{number}")
        if not is_name:
            models[names[-1]] = step
    return tuple(names)


def _sorted_out(inputs: Inputs, rows: object) -> tuple[list[str], Iterable[Any] | None]:
    """Paths, or else items. Strings are paths, unless `rows` is True."""
    if isinstance(inputs, str | os.PathLike):
        if rows is True:
            raise BadInput("rows=True takes a list of texts.", "For a table, name its column.")
        return [os.fspath(inputs)], None
    if isinstance(inputs, Mapping) or not isinstance(inputs, Iterable):
        raise BadInput(f"The documents cannot be {inputs!r:.60}.", "Give paths, or a list of rows.")
    if not hasattr(inputs, "itertuples"):
        first = list(islice(rest := iter(inputs), 1))
        inputs = chain(first, rest)
        if rows is not True and all(isinstance(item, str | os.PathLike) for item in first):
            return [os.fspath(path) for path in inputs], None
    if not rows:
        raise BadInput("The items are not paths.", 'Name the key of their text: rows="text".')
    return [], inputs


def _existing(name: str, base: str, has_rows: bool) -> str:
    for spelled in (name, os.path.expanduser(name)):
        if os.path.lexists(os.path.join(base, spelled)) and spelled:
            return spelled
    fix = "Check the path." + " For a list of texts in Python, pass rows=True." * has_rows
    raise BadInput(f"There is no {shown(name)!r:.200}.", fix, "no_documents")
