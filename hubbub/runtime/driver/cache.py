"""Answers that have been paid for once, and are given again.

They come from two places: the run that `--reuse` names, and the earlier episodes of this folder
that worked on the same input. Either way an answer is given once in an episode, so that two
identical asks stay two samples.
"""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from functools import cache
from itertools import groupby
from sqlite3 import Row
from time import time

from msgspec import json

from hubbub.actors.protocol import Exchange
from hubbub.journal.manifest import segment_at
from hubbub.journal.reader import RunFolder
from hubbub.journal.ticks import expand
from hubbub.models.spec import model_of
from hubbub.runtime.settings import Config, specs_of


class _Answers:
    """Some of one folder's answers, by the question that each is to."""

    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        self._rows: dict[Hashable, list[tuple[tuple[int, int], int]]] = {}
        self._taken: set[tuple[int, int]] = set()

    def add(self, question: Hashable, row: Row) -> None:
        self._rows.setdefault(question, []).append(((row["tick"], row["number"]), row["rowid"]))

    def take(
        self, question: Hashable, episode: int, place: tuple[int, int], like: bytes | None = None
    ) -> bytes | None:
        """An answer that the episode has not had, from the same tick and call if there is one."""
        for _, rowid in sorted(self._rows.get(question, ()), key=lambda row: row[0] != place):
            if (episode, rowid) not in self._taken:
                result = self.folder.call_rows.result(rowid)
                if like is None or result == like:
                    self._taken.add((episode, rowid))
                    return result
        return None


class AnswerCache:
    def __init__(self, own: RunFolder, config: Config) -> None:
        reuse, max_age_s = config.settings.reuse, config.settings.reuse_max_age_s
        self._own, self._hits, self._misses = own, 0, 0
        self._identities = config.identities | _identities_of(specs_of(config.settings))
        self._redone: dict[int, _Answers] = {}
        self._reused = None if reuse is None else _Answers(RunFolder(reuse))
        if self._reused is None:
            return
        since = time() - max_age_s if max_age_s else None
        folder = self._reused.folder
        segments_of = cache(lambda number: folder.episode(number).plan.segments)
        for row in folder.call_rows.good_answers(since):
            segment = segment_at(segments_of(row["episode"]), row["tick"])
            known = segment.backends | _identities_of([segment.model, *segment.models.values()])
            self._reused.add(_exactly(known, *row[:4]), row)
        # What this run took before a resume, or shares with its parent, is not given again.
        for row in own.call_rows.borrowed_answers():
            place = row["tick"], row["number"]
            question = _exactly(self._identities, *row[:4])
            self._reused.take(question, row["episode"], place, expand(row["result"]))

    def offer(self, earlier: Iterable[int], *, to: int) -> None:
        """Let an episode have each ask that these ended in a valid answer, with its repairs."""
        answers, calls = _Answers(self._own), self._own.call_rows
        for episode in earlier:
            for row in _of_valid_asks(calls.exchanges(episode)):
                answers.add(_unlimited(row["agent"], row["name"], expand(row["request"])), row)
        for row in list(calls.exchanges(to)):  # It may have been paused.
            question = _unlimited(row["agent"], row["name"], expand(row["request"]))
            answers.take(question, to, (row["tick"], row["number"]), calls.result(row["rowid"]))
        self._redone[to] = answers

    def withdraw(self, episode: int) -> None:
        self._redone.pop(episode, None)

    def find(self, exchange: Exchange, outline: bytes, digest: bytes) -> bytes | None:
        """A recorded answer to the same request by the same agent, to the same model."""
        key, model = exchange.key, exchange.model
        where = key.episode, (key.tick, key.number)
        if (redone := self._redone.get(key.episode)) and (
            result := redone.take(_unlimited(key.agent, model, outline), *where)
        ):
            return result
        if self._reused is None:
            return None
        question = _exactly(self._identities, digest, model, exchange.seed, key.agent)
        # The SDK's own tools saw and changed a world that the request does not describe.
        while not exchange.request.sdk_options and (result := self._reused.take(question, *where)):
            answer = json.decode(result)
            if answer["reply"]["stop"] in ("end", "tool_use") and not answer["degraded"]:
                self._hits += 1
                return result
        self._misses += 1
        return None

    def figures(self) -> dict[str, float] | None:
        """How `--reuse` has done, if it was given."""
        if self._reused is None:
            return None
        rate = self._hits / (self._hits + self._misses) if self._hits else 0.0
        return {"hits": self._hits, "misses": self._misses, "hit_rate": round(rate, 4)}

    def close(self) -> None:
        if self._reused is not None:
            self._reused.folder.close()


def _of_valid_asks(exchanges: Iterable[Row]) -> Iterator[Row]:
    for _, steps in groupby(exchanges, lambda row: row[:3]):
        rows = list(steps)
        if rows[-1]["fault"] is None and rows[-1]["invalid"] is None:
            yield from rows


def _identities_of(lines: Iterable[str | None]) -> dict[str, str]:
    """By name, since another run may have given the same name to another model."""
    models = [model_of(line) for line in lines if line and ";name=" in line]
    return {model.label: model.identity for model in models}


def _exactly(
    identities: Mapping[str, str], digest: bytes, model: str, seed: int, agent: str
) -> Hashable:
    return digest, identities.get(model, model), seed, agent


def _unlimited(agent: str, model: str, outline: bytes) -> Hashable:
    """A higher `max_tokens` is the usual cure for a failed ask, and changes nothing for others."""
    return agent, model, json.encode(json.decode(outline) | {"max_tokens": None})
