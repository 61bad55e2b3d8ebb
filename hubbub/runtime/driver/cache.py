"""An earlier run's record as a cache."""

from collections.abc import Iterator
from time import time

from msgspec import json

from hubbub.actors.protocol import Exchange, Key
from hubbub.journal.reader import RunFolder
from hubbub.journal.ticks import expand

# A request's hash, its model, the seed and the agent.
_Question = tuple[bytes, str, int, str]
_COLUMNS = "hash, name, seed, agent, episode, tick, number, step"


class EarlierRun:
    """An answer is reused for the same request, model, seed and agent, once in each episode."""

    def __init__(self, path: str, max_age_s: float | None, own: RunFolder) -> None:
        self._folder = RunFolder(path)
        self.hits = self.misses = 0
        self._rows: dict[_Question, list[tuple[tuple[int, int], int]]] = {}
        self._taken: set[tuple[int, int]] = set()
        # A reused answer is as old as the call that was paid for, which may be long gone.
        fresh = "source != 'reused' AND started >= ?" if max_age_s else "? IS NULL"
        sql = (
            f"SELECT {_COLUMNS}, rowid FROM main.calls WHERE kind = 'model'"
            f" AND fault IS NULL AND invalid IS NULL AND name != 'human' AND {fresh}"
            " ORDER BY episode, tick, number, step"
        )
        for row in self._folder.stream(sql, [max_age_s and time() - max_age_s]):
            place = row["tick"], row["number"]
            self._rows.setdefault(tuple(row[:4]), []).append((place, row["rowid"]))
        # What this run took before a resume, or shares with its parent, is not given again.
        sql = f"SELECT {_COLUMNS}, result FROM calls WHERE kind = 'model' AND source != 'live'"
        for row in own.stream(sql):
            key, had = Key(*(row[name] for name in Key._fields)), expand(row["result"])
            same = (mark for mark, result in self._offers(tuple(row[:4]), key) if result == had)
            if (mark := next(same, None)) is not None:
                self._taken.add(mark)

    def find(self, exchange: Exchange, digest: bytes) -> bytes | None:
        key = exchange.key
        # The SDK's own tools saw and changed a world that the request does not describe.
        if not exchange.request.sdk_options:
            for mark, result in self._offers(
                (digest, exchange.model, exchange.seed, key.agent), key
            ):
                answer = json.decode(result)
                if answer["reply"]["stop"] in ("end", "tool_use") and not answer["degraded"]:
                    self._taken.add(mark)
                    self.hits += 1
                    return result
        self.misses += 1
        return None

    def figures(self) -> dict[str, float]:
        rate = self.hits / (self.hits + self.misses) if self.hits else 0.0
        return {"hits": self.hits, "misses": self.misses, "hit_rate": round(rate, 4)}

    def close(self) -> None:
        self._folder.close()

    def _offers(self, question: _Question, key: Key) -> Iterator[tuple[tuple[int, int], bytes]]:
        """The answers that an episode has not had, those from the same place in the run first."""
        place, sql = (key.tick, key.number), "SELECT result FROM main.calls WHERE rowid = ?"
        for _, rowid in sorted(self._rows.get(question, ()), key=lambda row: row[0] != place):
            if (key.episode, rowid) not in self._taken:
                yield (key.episode, rowid), expand(self._folder.query(sql, [rowid])[0][0])
