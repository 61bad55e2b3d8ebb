"""The good answers of a folder's earlier episodes, for one that does the same input again."""

from collections.abc import Iterable
from itertools import groupby

from msgspec import json

from hubbub.actors.protocol import Exchange
from hubbub.journal.reader import RunFolder
from hubbub.journal.ticks import expand


class Salvage:
    """An ask that ended in a valid answer is given again whole, with its repairs."""

    def __init__(self, folder: RunFolder, episodes: Iterable[int]) -> None:
        self._folder = folder
        self._rows: dict[tuple[str, str, bytes], int] = {}
        for episode in episodes:
            for _, steps in groupby(folder.call_rows.exchanges(episode), lambda row: row[:3]):
                rows = list(steps)
                if rows[-1]["fault"] is None and rows[-1]["invalid"] is None:
                    for row in rows:
                        question = _question(expand(row["request"]))
                        self._rows[row["agent"], row["name"], question] = row["rowid"]

    def find(self, exchange: Exchange, outline: bytes) -> bytes | None:
        rowid = self._rows.get((exchange.key.agent, exchange.model, _question(outline)))
        return None if rowid is None else self._folder.call_rows.result(rowid)


def _question(outline: bytes) -> bytes:
    """A higher limit is the usual cure for a failed ask, and changes nothing for the others."""
    return json.encode(json.decode(outline) | {"max_tokens": None})
