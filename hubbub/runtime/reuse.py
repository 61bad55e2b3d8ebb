"""An earlier run's record as a cache."""

from time import time

from msgspec import json

from hubbub.actors.wire import Exchange
from hubbub.journal.reader import RunFolder
from hubbub.journal.ticks import expand


class Earlier:
    """An answer is reused for the same request, model, seed and agent, once in each episode."""

    def __init__(self, path: str, max_age_s: float | None) -> None:
        self._folder = RunFolder(path)
        self.hits = self.misses = 0
        self._rows: dict[tuple[bytes, str, int, str], list[tuple[object, int]]] = {}
        self._taken: set[tuple[int, int]] = set()
        # A reused answer is as old as the call that was paid for, which may be long gone.
        fresh = "source != 'reused' AND started >= ?" if max_age_s else "? IS NULL"
        sql = (
            "SELECT hash, name, seed, agent, tick, number, rowid FROM calls WHERE kind = 'model'"
            f" AND fault IS NULL AND invalid IS NULL AND name != 'human' AND {fresh}"
            " ORDER BY episode, tick, number, step"
        )
        for row in self._folder.stream(sql, [max_age_s and time() - max_age_s]):
            self._rows.setdefault(tuple(row[:4]), []).append((row[4:6], row["rowid"]))

    def find(self, exchange: Exchange, digest: bytes) -> bytes | None:
        key = exchange.key
        rows = self._rows.get((digest, exchange.model, exchange.seed, key.agent), [])
        for _, rowid in sorted(rows, key=lambda row: row[0] != (key.tick, key.number)):
            if (key.episode, rowid) in self._taken:
                continue
            result = expand(
                self._folder.query("SELECT result FROM calls WHERE rowid = ?", [rowid])[0][0]
            )
            answer = json.decode(result)
            if answer["reply"]["stop"] in ("end", "tool_use") and not answer["degraded"]:
                self._taken.add((key.episode, rowid))
                self.hits += 1
                return result
        self.misses += 1
        return None

    def figures(self) -> dict[str, float]:
        rate = self.hits / (self.hits + self.misses) if self.hits else 0.0
        return {"hits": self.hits, "misses": self.misses, "hit_rate": round(rate, 4)}

    def close(self) -> None:
        self._folder.close()
