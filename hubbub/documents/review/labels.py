"""A sheet of people's values, matched to a batch's documents and fields.

It has a row for each document and a column for each field, or else the columns `file`, `field`
and `value`. A list may take several rows, and a record a column for each part.
"""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from hubbub.documents.batch import outputs
from hubbub.documents.batch.rows import Row
from hubbub.documents.batch.tables import Record, column_key, tables_in
from hubbub.documents.review.cells import Conventions, is_unedited, read_cell, same, shape_of
from hubbub.documents.schemas.loading import CLASS, Schema, for_class
from hubbub.errors import BadInput

SheetSource = str | os.PathLike[str] | Iterable[Mapping[str, Any]]

_NAMING = ("file", "filename", "filepath", "path", "document", "doc", "documentname", "source")
_NOT_LABELLED = "?"


@dataclass(frozen=True)
class LabelSheet:
    name: str
    tables: list[list[Record]]
    path: Path | None = None


@dataclass
class Labels:
    """`values` are by document and field, and `rows` are those documents' rows.

    `unmatched` are the names that fit no document, and `ignored` the columns that fit no field.
    """

    values: dict[str, dict[str, Any]] = field(default_factory=dict)
    rows: dict[str, Row] = field(default_factory=dict)
    unmatched: list[str] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)


class _Cell(NamedTuple):
    file: str
    field: str
    content: Any
    where: str


def load_sheet(source: SheetSource, encoding: str | None = None) -> LabelSheet:
    if isinstance(source, str | os.PathLike):
        path = os.path.expanduser(source)
        return LabelSheet(
            path, [list(table) for _, table in tables_in(path, encoding, _NAMING)], Path(path)
        )
    listed = list(source) if isinstance(source, Iterable) else [source]
    if not all(isinstance(item, Mapping) for item in listed):
        fix = 'Give a file, or rows such as {"file": "a.pdf", "total": 120}.'
        raise BadInput(f"The values cannot be {source!r:.60}.", fix)
    return LabelSheet("The list", [list(map(dict, listed))])


def read_labels(
    sheet: LabelSheet, schema: Schema, results: Path, *, changes: bool = False
) -> Labels:
    """`results` is the batch's `results.jsonl`. A blank cell says that the field is not stated.

    For `changes`, a blank cell says nothing. But in an edited copy of an output, each cell that
    differs from its row is a change, and no other is.
    """
    labels, cells, is_copy = Labels(), list[_Cell](), False
    for table in sheet.tables:
        columns = list(dict.fromkeys(name for record in table for name in record))
        keys = set(map(column_key, columns))
        is_copy |= {"file", "status", "flagged"} <= keys or set(outputs.ITEM_COLUMNS) <= keys
        how = _Table(sheet, table, columns, schema, results, labels)
        cells += how.cells(blanks=is_copy or not changes)
    if not (cells or labels.unmatched):
        fields = ", ".join(field["name"] for field in schema["fields"][:12])
        fix = f"Give it a column `file`, and one for any of the fields: {fields}."
        raise BadInput(f"{sheet.name} has no values for the batch's fields.", fix, "no_labels")
    named = {cell.file for cell in cells}
    listed = outputs.read_rows(results.parent, results.name)
    labels.rows = {row["file"]: row for row in listed if row["file"] in named}
    _read_cells(cells, schema, labels, changes=changes, is_copy=changes and is_copy)
    return labels


def _read_cells(
    cells: list[_Cell], schema: Schema, labels: Labels, *, changes: bool, is_copy: bool
) -> None:
    by_field, texts = defaultdict[str, list[_Cell]](list), defaultdict[str, list[str]](list)
    for cell in cells:
        by_field[cell.field].append(cell)
        texts[cell.field] += _texts(cell.content)
    everything = [text for column in texts.values() for text in column]
    for name in sorted(by_field, key=lambda name: name != CLASS):
        given = {file: (row["fields"] or {}).get(name) for file, row in labels.rows.items()}
        sizes = [abs(it) for it in given.values() if isinstance(it, int | float)]
        conventions = Conventions.of(texts[name], everything, shares=max(sizes, default=2) <= 1)
        for file, _, content, where in by_field[name]:
            values = labels.values.setdefault(file, {})
            kind = values.get(CLASS) or (labels.rows[file]["fields"] or {}).get(CLASS)
            own = next((f for f in for_class(schema, kind)["fields"] if f["name"] == name), None)
            if own is None and not any(_texts(content)):
                continue  # a field of another class
            described = own or next(f for f in schema["fields"] if f["name"] == name)
            if is_copy and is_unedited(content, given[file]):
                continue
            try:
                value = read_cell(content, described["schema"], conventions, given[file])
            except BadInput as error:
                raise BadInput(f"{where}: {error.message}", error.fix, error.code) from None
            if changes and all(isinstance(it, dict) for it in (content, value, given[file])):
                # Columns for some of a record's parts leave its other parts as they are.
                value = (given[file] or {}) | {k: v for k, v in value.items() if v is not None}
            if described["many"] and isinstance(value, list):
                value = [*(values.get(name) or ()), *value]
            elif None not in (value, values.get(name)) and not same(value, values[name]):
                fix = "Keep one of them."
                raise BadInput(f"{where}: {file} has {values[name]!r} in an earlier row.", fix)
            values[name] = values.get(name) if value is None else value
        for file, values in labels.values.items() if is_copy else ():
            if name in values and same(values[name], given[file], by_case=True):
                del values[name]


def _texts(content: Any) -> list[str]:
    parts = content.values() if isinstance(content, dict) else [content]
    return [str(part) for part in parts if part is not None]


class _Table:
    def __init__(
        self,
        sheet: LabelSheet,
        records: list[Record],
        columns: list[str],
        schema: Schema,
        results: Path,
        labels: Labels,
    ) -> None:
        self._sheet, self._records, self._columns = sheet, records, columns
        self._schema, self._results, self._labels = schema, results, labels
        self._keys = {column_key(name): name for name in reversed(columns)}
        self._fields = {column_key(f["name"]): f["name"] for f in schema["fields"]}

    def cells(self, *, blanks: bool) -> Iterator[_Cell]:
        is_long = {"field", "value"} <= self._keys.keys() - self._fields.keys()
        targets = {} if is_long else self._targets()
        if not (is_long or targets):
            return
        key, index = self._key(targets)
        if not is_long and "checked" not in self._keys and "flagged" not in self._keys:
            self._labels.ignored += [it for it in self._columns if it not in (key, *targets)]
        file = None
        for number, record in enumerate(self._records, 1):
            where = f"{self._sheet.name}, row {number}"
            found = self._long(record, where) if is_long else self._wide(record, targets)
            is_empty = not any(it is None or any(_texts(it)) for it in found.values())
            if is_empty and not is_long and "flagged" not in record:
                continue  # a row that nobody has labelled yet
            name = "" if record.get(key) is None else str(record[key]).strip()
            # Under a document's first row, its name may be left out before further items.
            if name or not all(isinstance(it, dict) or not it for it in found.values()):
                file = index.find(name, where)
            if file is None:
                self._labels.unmatched.append(name or f"row {number}")
                continue
            for field_name, content in found.items():
                is_blank = content is not None and not any(_texts(content))
                if content != _NOT_LABELLED and (blanks or is_long or not is_blank):
                    yield _Cell(file, field_name, content, f"{where}, {field_name}")

    def _long(self, record: Record, where: str) -> Record:
        name = record.get(self._keys["field"])
        if column_key(name) not in self._fields:
            fix = f"Give one of: {', '.join(self._fields.values())}."
            raise BadInput(f"{where}: the batch has no field {name!r}.", fix, "unknown_field")
        return {self._fields[column_key(name)]: record.get(self._keys["value"])}

    def _wide(self, record: Record, targets: dict[str, tuple[str, str | None]]) -> Record:
        found: Record = {}
        for column, (name, part) in targets.items():
            if column in record and part is None:
                found[name] = record[column]
            elif column in record:
                found.setdefault(name, {})[part] = record[column]
        return found

    def _targets(self) -> dict[str, tuple[str, str | None]]:
        """The field that each column is for, and the part of it, if it is a record."""
        stem = column_key(self._sheet.path.stem) if self._sheet.path else ""
        of_items = set(outputs.ITEM_COLUMNS) <= self._keys.keys()
        whole: dict[str, tuple[str, str | None]] = {}
        bare = defaultdict[str, list[tuple[str, str]]](list)
        for described in self._schema["fields"]:
            name, spec = described["name"], described["schema"]
            if column := self._keys.get(
                column_key(f"fields.{name}"), self._keys.get(column_key(name))
            ):
                whole |= {} if of_items else {column: (name, None)}
            spec = spec.get("items") if described["many"] else spec
            for part in shape_of(spec).get("properties", ()) if isinstance(spec, dict) else ():
                spellings = (column_key(f"{name}{sign}{part}") for sign in (".", "", "/"))
                if column := next(filter(None, map(self._keys.get, spellings)), None):
                    whole[column] = name, part
                elif column := self._keys.get(column_key(part)):
                    bare[column].append((name, part))
        taken = {name for name, part in whole.values() if part is None}
        for column, options in bare.items():
            options = [it for it in options if column_key(it[0]) == stem] or options
            is_own = column_key(column) == "file"
            if len(options) == 1 and options[0][0] not in taken and not is_own:
                whole.setdefault(column, options[0])
        return whole

    def _key(self, targets: Mapping[str, object]) -> tuple[str, "_Index"]:
        """The column that names the documents: by file, or by a column that their rows carry."""
        others = {key: name for key, name in self._keys.items() if name not in targets}
        names, carried = _Index(), defaultdict[str, _Index](_Index)
        for row in outputs.read_rows(self._results.parent, self._results.name):
            names.add_path(row["file"])
            own = {"row": row["row"]} if "row" in row else {}
            for column, value in (own | row.get("columns", {})).items():
                if column_key(column) in others and value is not None:
                    carried[column_key(column)].add(str(value), row["file"])
        if "file" in self._keys:
            return self._keys["file"], names
        for key in sorted(carried, key=lambda key: self._columns.index(others[key])):
            if carried[key].is_unique():
                return others[key], carried[key]
        for key in (*_NAMING, *sorted(others, key=lambda key: self._columns.index(others[key]))):
            if key in others and any(names.has(str(it.get(others[key]))) for it in self._records):
                return others[key], names
        fix = "Give it a column `file`, with the names that the results have."
        raise BadInput(f"{self._sheet.name} has no column that names the documents.", fix)


class _Index:
    """Documents by what a person may call them. The most exact kind of name goes first."""

    def __init__(self) -> None:
        self._kinds: list[defaultdict[str, list[str]]] = [defaultdict(list) for _ in range(3)]

    def add(self, name: str, file: str, kind: int = 0) -> None:
        self._kinds[kind][_plain(name)].append(file)

    def add_path(self, file: str) -> None:
        steps = PurePosixPath(file).parts
        self.add(file, file)
        for start in range(1, len(steps)):
            self.add("/".join(steps[start:]), file, 1)
        self.add(PurePosixPath(file).stem, file, 2)

    def is_unique(self) -> bool:
        return all(len(files) == 1 for files in self._kinds[0].values())

    def has(self, name: str) -> bool:
        return bool(self._fitting(name))

    def find(self, name: str, where: str) -> str | None:
        files = self._fitting(name)
        if len(files := [name] if name in files else files) > 1:
            what = f"{where}: {name!r} could be {files[0]} or {files[1]}."
            raise BadInput(what, "Write the whole name, as the results have it.")
        return files[0] if files else None

    def _fitting(self, name: str) -> list[str]:
        steps = _plain(name).split("/")
        for kind in self._kinds:
            if files := kind.get("/".join(steps)):
                return files
        # A longer path, as one copied from a file manager.
        endings = ("/".join(steps[start:]) for start in range(1, len(steps)))
        return next(filter(None, map(self._kinds[0].get, endings)), [])


def _plain(name: str) -> str:
    name = unicodedata.normalize("NFKC", name).casefold().replace("\\", "/").strip().lstrip("'")
    name = name.removeprefix("./")
    whole = name.removesuffix(".0")  # A spreadsheet takes an id for a number.
    return whole.lstrip("0") or "0" if whole.isdecimal() else name
