"""A batch's values scored against people's."""

from collections import defaultdict
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from hubbub.documents.batch import outputs
from hubbub.documents.batch.options import BatchPlan
from hubbub.documents.batch.rows import Row
from hubbub.documents.review.cells import matches, same
from hubbub.documents.review.correcting import results_of
from hubbub.documents.review.labels import Labels, SheetSource, load_sheet, read_labels
from hubbub.errors import BadInput
from hubbub.experiments.intervals import of_share
from hubbub.runtime.result import Figures
from hubbub.runtime.settings import PathName


@dataclass(frozen=True)
class Evaluation:
    """`fields` has each one's `accuracy`, and its 95% interval `low` to `high`, of `n` documents.

    A list also has `precision` and `recall` over its items. `scores` is each document's share of
    right values. `pending` documents have labels but no result yet, and are left out.
    """

    documents: int
    fields: dict[str, Figures]
    misses: list[dict[str, Any]]
    scores: dict[str, float]
    pending: list[str]
    unmatched: list[str]
    ignored_columns: list[str]

    def to_dict(self) -> dict[str, Any]:
        """The document that `--json` prints."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__}


@dataclass(frozen=True)
class Comparison:
    """One field of one document. `matched` counts the items that two lists share."""

    file: str
    field: str
    expected: Any
    got: Any
    quote: str | None
    flagged: bool
    status: str
    right: bool
    matched: int

    @property
    def score(self) -> float:
        """One or zero, or for a list the harmonic mean of precision and recall."""
        sizes = _size(self.expected) + _size(self.got)
        return 2 * self.matched / sizes if sizes else float(self.right)


def evaluate_documents(
    folder: PathName, labels: SheetSource | None = None, *, encoding: str | None = None
) -> Evaluation:
    """Score the model's values against a labelled sheet, or else against the batch's corrections.

    A corrected value counts as the model gave it. A document that could not be read is wrong in
    every field. No model is called, and nothing is written.
    """
    found = labels_of(folder, labels, encoding=encoding)
    lists = {field["name"] for field in BatchPlan.of(folder).schema["fields"] if field["many"]}
    pending = [file for file in found.values if found.rows[file]["pending"]]
    by_field, scores, misses = defaultdict[str, list[Comparison]](list), {}, []
    for file, row in found.rows.items():
        if not row["pending"] and (compared := compare(row, found.values.get(file, {}))):
            scores[file] = fmean(it.score for it in compared)
            for it in compared:
                by_field[it.field].append(it)
                if not it.right:
                    misses.append(
                        {k: v for k, v in asdict(it).items() if k not in ("right", "matched")}
                    )
    if not scores:
        names = ", ".join(map(repr, [*found.unmatched, *pending][:3]))
        fix = "Use the names that the results have under `file`, and finish the batch."
        raise BadInput(f"No label is for a finished document: {names}.", fix, "no_labels")
    fields = {name: _figures(compared, name in lists) for name, compared in by_field.items()}
    return Evaluation(len(scores), fields, misses, scores, pending, found.unmatched, found.ignored)


def labels_of(
    folder: PathName, labels: SheetSource | None = None, *, encoding: str | None = None
) -> Labels:
    """A sheet's values by document and field. With no sheet, the batch's corrections."""
    schema, path = BatchPlan.of(folder).schema, Path(folder).expanduser()
    results = results_of(path)
    if labels is not None:
        return read_labels(load_sheet(labels, encoding), schema, results)
    rows = {row["file"]: row for row in outputs.read_rows(path) if row.get("corrected")}
    if not rows:
        raise BadInput(f"{folder} has no corrections.", "Pass --labels FILE.", "no_labels")
    values = {file: {k: row["fields"][k] for k in row["corrected"]} for file, row in rows.items()}
    return Labels(values, rows)


def compare(row: Row, label: dict[str, Any]) -> list[Comparison]:
    """Hold the model's values in one row to a person's, field by field."""
    compared = []
    for name, expected in label.items():
        own = {"value": (row["fields"] or {}).get(name), "evidence": row["evidence"].get(name, [])}
        model = row.get("corrected", {}).get(name, own)
        got, evidence = model["value"], model["evidence"]
        both_lists = isinstance(expected, list) and isinstance(got, list)
        compared.append(
            Comparison(
                file=row["file"],
                field=name,
                expected=expected,
                got=got,
                quote="\n".join(finding["quote"] for finding in evidence) or None,
                flagged=not all(finding["verified"] for finding in evidence),
                status=row["status"],
                right=same(expected, got) and (got is not None or row["status"] == "ok"),
                matched=matches(expected, got) if both_lists else 0,
            )
        )
    return compared


def _figures(compared: list[Comparison], is_list: bool) -> Figures:
    share = of_share([it.right for it in compared])
    figures = Figures(accuracy=share.mean, low=share.low, high=share.high, n=share.n)
    figures["right"] = sum(it.right for it in compared)
    figures["blank"] = sum(it.expected is None for it in compared)
    if is_list:
        matched = sum(it.matched for it in compared)
        for name, side in (("precision", "got"), ("recall", "expected")):
            total = sum(_size(getattr(it, side)) for it in compared)
            share = of_share([1] * matched + [0] * (total - matched))
            figures |= {name: share.mean, f"{name}_low": share.low, f"{name}_high": share.high}
    return figures


def _size(value: Any) -> int:
    return len(value) if isinstance(value, list) else 0
