"""Puts a batch's outputs in place, and keeps a copy of any that a person has edited."""

import hashlib
import json
import shutil
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from itertools import count
from pathlib import Path

from hubbub.documents.batch import outputs, register
from hubbub.documents.batch.corrections import Corrections
from hubbub.documents.batch.rows import Row
from hubbub.documents.schemas.loading import Schema
from hubbub.journal.manifest import write_whole
from hubbub.journal.reader import VALIDITY, RunFolder

_STATE = ".outputs.json"
# Beside an edited copy: the rows that it was made from, which tell what was edited.
BEFORE_EDITS = ".before.jsonl"


@dataclass
class OutputShape:
    """What shapes the outputs besides the rows. `asked` is the episodes' `fields` parameter."""

    schema: Schema
    asked: str | None = None
    text: bool = False
    notes: list[str] = field(default_factory=list)


@dataclass
class Published:
    counts: dict[str, int] = field(default_factory=lambda: dict.fromkeys(outputs.COUNTED, 0))
    validity: Counter[str] = field(default_factory=lambda: Counter(dict.fromkeys(VALIDITY, 0)))
    warnings: list[str] = field(default_factory=list)


def last_layout(folder: RunFolder) -> OutputShape:
    job = folder.manifest.job
    kept = _state(folder.path).get("layout")
    return OutputShape(**kept) if kept else OutputShape(job["schema"], json.dumps(job["schema"]))


def publish(folder: RunFolder, layout: OutputShape, taken: Path | None = None) -> Published:
    """Write the outputs of all the batch's documents. Raises `OSError`.

    `taken` is a file whose edits have just been taken as corrections.
    """
    published, draft = Published(), folder.path / ".draft"
    columns = outputs.Columns(layout.schema)
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir()
    try:
        published.counts = outputs.write_rows(draft, _rows(folder, layout, published, columns))
        outputs.write_report(draft, published.counts, [*layout.notes, *published.warnings])
        outputs.write_tables(draft, columns)
        published.warnings += _replace(folder.path, draft, layout, taken)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return published


def _rows(
    folder: RunFolder, layout: OutputShape, published: Published, columns: outputs.Columns
) -> Iterator[Row]:
    corrections, counted, others = Corrections(folder), bytearray(), 0
    asked = layout.asked and _names(layout.asked)
    for row, episode in register.rows_in(folder):
        if episode is not None:
            counted += bytes(max(0, episode.number + 1 - len(counted)))
            if not counted[episode.number]:  # Copies share an episode.
                counted[episode.number] = True
                published.validity.update(episode.validity)
            own = json.loads(episode.plan_json)["params"]["fields"]
            others += own != layout.asked and (own and _names(own)) != asked
        row = corrections.apply(row)
        columns.see(row := row | {"text": row.get("text")} if layout.text else row)
        yield row
    if others:
        published.warnings.append(
            f"Rows that were done with other fields than this command's: {others:,}. To do them "
            "with these, name their paths too."
        )


def _names(fields: str) -> list[str]:
    return [field["name"] for field in json.loads(fields)["fields"]]


def _replace(folder: Path, draft: Path, layout: OutputShape, taken: Path | None) -> list[str]:
    """A kill at any point leaves each output with a hash that the state knows."""
    known: dict[str, list[str]] = _state(folder).get("hashes", {})
    fresh = {path.name: [_hash(path)] for path in draft.iterdir()}
    there = [name for name in sorted({*known, *fresh}) if (folder / name).is_file()]
    ours = {name: [*known.get(name, ()), *fresh.get(name, ())] for name in {*known, *fresh}}
    warnings = []
    if edited := [name for name in there if _hash(folder / name) not in ours[name]]:
        aside = next(it for n in count(1) if not (it := folder / "edited" / str(n)).exists())
        aside.mkdir(parents=True)
        for name in edited:
            shutil.copy2(folder / name, aside / name)
        if "results.jsonl" in there:
            shutil.copy2(folder / "results.jsonl", aside / BEFORE_EDITS)
        sheets = [name for name in edited if name.endswith(".csv")]
        sheets = [name for name in sheets if (folder / name).resolve() != taken]
        what = "had been edited" if known else "may have been edited"
        fix = f" To keep its values: hubbub correct {folder} {aside / sheets[0]}" if sheets else ""
        warnings.append(f"{', '.join(edited)} {what}, so there is a copy in {aside}.{fix}")
    _keep_state(folder, ours, layout)
    for name in ours:
        if name in fresh:
            (draft / name).replace(folder / name)
        else:
            (folder / name).unlink(missing_ok=True)
    _keep_state(folder, fresh, layout)
    return warnings


def _state(folder: Path) -> Row:
    try:
        return dict(json.loads((folder / _STATE).read_bytes()))
    except (FileNotFoundError, ValueError):
        return {}  # Then every output counts as edited, and none is lost.


def _keep_state(folder: Path, hashes: dict[str, list[str]], layout: OutputShape) -> None:
    state = {"hashes": dict(sorted(hashes.items())), "layout": asdict(layout)}
    write_whole(folder / _STATE, json.dumps(state).encode())


def _hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
