"""A batch's rows as numbered facts for a model to cite, with the totals worked out here."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from hubbub.documents.batch.rows import Row

_MOST_GROUPS = 30
_LONGEST_GROUP = 60
_MOST_TOTALS = 300
_CARRIED_CHARACTERS = 200


@dataclass(frozen=True, slots=True)
class Fact:
    """A total has no `file`. A summary's point or a table's own column has no `quote`."""

    id: str
    file: str | None
    field: str
    value: Any
    quote: str | None = None
    page: int | None = None

    @property
    def text(self) -> str:
        if isinstance(self.value, str):
            return f"{self.field}: {self.value}"
        return f"{self.field}: {json.dumps(self.value, ensure_ascii=False)}"


@dataclass
class _Sum:
    count: int = 0
    total: Decimal = Decimal(0)
    ends: list[tuple[float, str]] = field(default_factory=list)

    def add(self, number: float, file: str) -> None:
        self.count, self.total = self.count + 1, self.total + Decimal(str(number))
        self.ends = [min([*self.ends, (number, file)]), max([*self.ends, (number, file)])]

    def __str__(self) -> str:
        (low, where_low), (high, where_high) = self.ends
        return (
            f"{self.count} values, sum {self.total:f}, mean {float(self.total / self.count):.10g}, "
            f"least {low} in {where_low}, most {high} in {where_high}"
        )


class Facts:
    """`left_out` counts the documents with no result, and the values that are not verified."""

    def __init__(self, rows: Iterable[Row]) -> None:
        self.facts: list[Fact] = []
        self.documents, self.left_out = 0, Counter(documents=0, values=0)
        self._groups = defaultdict[str, Counter[str]](Counter)
        self._open: set[str] = set()
        """Fields with too many different values to count by."""
        self._sums = defaultdict[tuple[str, str, str], _Sum](_Sum)
        for row in rows:
            if row["status"] == "ok":
                self._take(row)
            else:
                self.left_out["documents"] += 1

    def _take(self, row: Row) -> None:
        self.documents += 1
        found: list[tuple[str, Any, str | None, int | None]] = []
        for name, evidence in row["evidence"].items():
            good = [it for it in evidence if it["verified"]]
            self.left_out["values"] += len(evidence) - len(good)
            found += [(name, it["value"], it["quote"] or None, it["page"]) for it in good]
        for name, value in row.get("columns", {}).items():
            if value not in (None, "") and len(str(value)) <= _CARRIED_CHARACTERS:
                found.append((f"column {name}", value, None, None))
        values = [pair for name, value, _, _ in found for pair in _flat(name, value)]
        found += [("summary", point, None, None) for point in row["summary"] or ()]
        for fact in found:
            self.facts.append(Fact(f"F{len(self.facts) + 1}", row["file"], *fact))
        labels = {(name, str(it)) for name, it in values if isinstance(it, str | bool)}
        for name, label in sorted(labels):
            if name not in self._open:
                self._groups[name][label] += 1
                if len(self._groups[name]) > _MOST_GROUPS or len(label) > _LONGEST_GROUP:
                    self._open.add(name)
        own = [it for it in labels if it[0] not in self._open and "." not in it[0]]
        for name, number in values:
            if type(number) in (int, float):
                for by, label in [("", ""), *own]:
                    self._sums[name, by, label].add(number, row["file"])

    def totals(self) -> list[Fact]:
        found = [("documents", str(self.documents))]
        groups = {name: counts for name, counts in self._groups.items() if name not in self._open}
        for name, counts in groups.items():
            shares = (
                f"{label}: {n} ({n / self.documents:.1%})" for label, n in counts.most_common()
            )
            found.append((f"documents by {name}", "; ".join(shares)))
        for (name, by, label), summed in sorted(
            self._sums.items(), key=lambda it: (it[0][1], it[0])
        ):
            if not by or (by in groups and len(groups[by]) < self.documents):
                found.append((f"{name} where {by} is {label}" if by else name, str(summed)))
        return [Fact(f"T{n}", None, *it) for n, it in enumerate(found[:_MOST_TOTALS], 1)]


def _flat(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for key, part in value.items():
            yield from _flat(f"{name}.{key}", part)
    else:
        yield name, value
