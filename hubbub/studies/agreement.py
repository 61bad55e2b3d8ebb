"""How far a judge's scores agree with a file of labels."""

import re
import statistics
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from hubbub.errors import BadInput
from hubbub.experiments import intervals
from hubbub.files import decimal_mark, read_number, read_table
from hubbub.journal.reader import Episode, RunFolder
from hubbub.journal.reports.naming import leaves
from hubbub.journal.reports.tables import keys_of
from hubbub.runtime.result import Figures
from hubbub.runtime.settings import PathName
from hubbub.studies.asking import Question, fields_of

_TRUTH = dict.fromkeys(("true", "yes", "y", "1"), True)
_TRUTH |= dict.fromkeys(("false", "no", "n", "0"), False)


class Labels:
    """A table with a row for each labelled item, and a column for each field of the rubric.

    A row names its `episode`, or its `condition` and `seed`, and per message its `message` too. It
    is read before any call is made, so that a slip in it costs nothing.
    """

    def __init__(
        self, path: PathName, folder: RunFolder, sources: list[Episode], rubric: Question, per: str
    ) -> None:
        self._path = path
        rows = [{_plain(key): cell for key, cell in row.items()} for row in read_table(path)]
        columns = list(rows[0]) if rows else []
        by = ["episode"] if "episode" in columns else ["condition", "seed"]
        by = [key for key in by if key in columns] if len(sources) == 1 else by
        if lacking := [
            key for key in [*by, *["message"] * (per == "message")] if key not in columns
        ]:
            fix = "Begin from the score's answers.csv, which names each row."
            raise BadInput(f"{path} has no column {lacking[0]!r}, or no rows.", fix)
        fields = fields_of(rubric)
        if fields and not any(_column(field, columns) for field in fields):
            fix = f"Name its columns as the rubric's fields: {', '.join(fields):.300}."
            raise BadInput(f"{path} has no labels for this rubric.", fix)
        ids: dict[tuple[str, ...], str] = {}
        for source, keys in zip(sources, keys_of(folder, sources), strict=True):
            ids[tuple(str(keys[key]) for key in by)] = ids[(source.id,)] = keys["episode"]
        self._rows: dict[tuple[str, str | None], dict[str, str]] = {}
        for number, row in enumerate(rows, 1):
            named = tuple(row[key] for key in by)
            if named not in ids:
                message = (
                    f"{path}, row {number}: no episode that is scored is {', '.join(named)!r}."
                )
                raise BadInput(message, "Correct the row, or remove it.")
            item = ids[named], row["message"] if per == "message" else None
            if self._rows.setdefault(item, row) is not row:
                raise BadInput(
                    f"{path}, row {number}: its item is labelled twice.", "Keep one row."
                )
        self._columns = columns

    def agreement(
        self, scored: Sequence[Mapping[str, Any]], notes: list[str]
    ) -> dict[str, Figures]:
        pairs: dict[str, list[tuple[Any, str]]] = {}
        met = 0
        for row in scored:
            cells = self._rows.get((row["episode"], row.get("message")))
            met += cells is not None and row["error"] is None
            whole = row["answer"] if isinstance(row["answer"], dict) else {"answer": row["answer"]}
            for field, value in leaves(whole) if cells else ():
                if cells and (column := _column(field, self._columns)) and cells[column]:
                    pairs.setdefault(field, []).append((value, cells[column]))
        if met < len(self._rows):
            notes.append(
                f"{len(self._rows) - met:,} rows of the labels have no score to agree with."
            )
        return {field: _agreement(self._read(field, own)) for field, own in pairs.items()}

    def _read(self, field: str, pairs: list[tuple[Any, str]]) -> list[tuple[Any, Any]]:
        """Each label as the kind of value that the judge gave."""
        mark, read = decimal_mark(cell for _, cell in pairs), list[tuple[Any, Any]]()
        for value, cell in pairs:
            if isinstance(value, str):
                read.append((value.strip().casefold(), cell.casefold()))
                continue
            is_truth = isinstance(value, bool)
            label = _TRUTH.get(cell.casefold()) if is_truth else read_number(cell, mark)
            if label is None:
                wanted = "true or false" if is_truth else "a number"
                fix = "Correct it, and score again. The scores are on record, and cost nothing."
                raise BadInput(f"{self._path}: {cell!r:.60} under {field} is not {wanted}.", fix)
            read.append((value, label if is_truth else float(label)))
        return read


def _agreement(pairs: list[tuple[Any, Any]]) -> Figures:
    """The share that is equal, and Cohen's kappa: for numbers, weighted by squared distance."""
    share, n = intervals.of_share([a == b for a, b in pairs]), len(pairs)
    ours, theirs = zip(*pairs, strict=True)
    correlation = mean_error = None
    if all(type(it) in (int, float) for it in ours):
        observed = statistics.fmean((a - b) ** 2 for a, b in pairs)
        by_chance = statistics.pvariance(ours) + statistics.pvariance(theirs)
        by_chance += (statistics.fmean(ours) - statistics.fmean(theirs)) ** 2
        mean_error = statistics.fmean(abs(a - b) for a, b in pairs)
        if len(set(ours)) > 1 and len(set(theirs)) > 1:
            correlation = statistics.correlation(ours, theirs)
    else:
        observed, counts = sum(a != b for a, b in pairs) / n, Counter(theirs)
        by_chance = 1 - sum(counts[it] for it in ours) / n**2
    return Figures(
        n=n,
        agreement=share.mean,
        low=share.low,
        high=share.high,
        kappa=1 - observed / by_chance if by_chance else None,
        correlation=correlation,
        mean_error=mean_error,
    )


def _column(field: str, columns: Sequence[str]) -> str | None:
    """answers.csv puts `answer.` before a field's name."""
    return next((it for it in (_plain(field), _plain(f"answer.{field}")) if it in columns), None)


def _plain(heading: str) -> str:
    return re.sub(r"\W+", "_", heading.lower()).strip("_")
