"""An earlier run's record as a cache."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from time import time

from msgspec import json

from hubbub.actors.protocol import Exchange, Key
from hubbub.journal.manifest import segment_at
from hubbub.journal.reader import RunFolder
from hubbub.journal.ticks import expand
from hubbub.models.spec import model_of

# A request's hash, its model, the seed and the agent.
_Question = tuple[bytes, str, int, str]


def identities_of(lines: Iterable[str | None]) -> dict[str, str]:
    """By name, since another run may have given the same name to another model."""
    models = [model_of(line) for line in lines if line and ";name=" in line]
    return {model.label: model.identity for model in models}


class EarlierRun:
    """An answer is reused for the same request, model, seed and agent, once in each episode."""

    def __init__(
        self, path: str, max_age_s: float | None, own: RunFolder, identities: Mapping[str, str]
    ) -> None:
        self._folder = RunFolder(path)
        self._identities = identities
        self.hits = self.misses = 0
        self._rows: dict[_Question, list[tuple[tuple[int, int], int]]] = {}
        self._taken: set[tuple[int, int]] = set()
        segments_of = cache(lambda number: self._folder.episode(number).plan.segments)
        since = time() - max_age_s if max_age_s else None
        for row in self._folder.call_rows.good_answers(since):
            place = row["tick"], row["number"]
            segment = segment_at(segments_of(row["episode"]), row["tick"])
            known = segment.backends | identities_of([segment.model, *segment.models.values()])
            model = known.get(row["name"], row["name"])
            self._rows.setdefault((row["hash"], model, row["seed"], row["agent"]), []).append(
                (place, row["rowid"])
            )
        # What this run took before a resume, or shares with its parent, is not given again.
        for row in own.call_rows.borrowed_answers():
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
        place, (digest, model, seed, agent) = (key.tick, key.number), question
        question = digest, self._identities.get(model, model), seed, agent
        for _, rowid in sorted(self._rows.get(question, ()), key=lambda row: row[0] != place):
            if (key.episode, rowid) not in self._taken:
                yield (key.episode, rowid), self._folder.call_rows.result(rowid)
