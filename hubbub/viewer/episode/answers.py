"""The API's answers about one episode."""

import json
from collections.abc import Collection, Iterable
from functools import lru_cache
from itertools import islice

from hubbub.bus.message import ARBITER
from hubbub.errors import BadInput
from hubbub.journal.added import added_to, caveats_on_added, origin_of
from hubbub.journal.pictures import is_table_of_cells
from hubbub.journal.reader import Episode, RunFolder
from hubbub.journal.reports.turns import Turns
from hubbub.journal.ticks import WORLD_TIME
from hubbub.viewer.episode import graph
from hubbub.viewer.episode.briefs import briefs, with_more
from hubbub.viewer.episode.pictures import Pictures, picture_names
from hubbub.viewer.episode.search import Search
from hubbub.viewer.episode.series import Series
from hubbub.viewer.episode.spans import Spans
from hubbub.viewer.episode.transcript import EVENTS, TYPES, Transcript
from hubbub.viewer.paging import PAGE, Row, page, shorten

_DEAREST = 50
_LONG_OUTCOME = 200_000


def status_of(episode: Episode, live: bool) -> str:
    return "running" if live and episode.status == "paused" else episode.status


def seed_of(episode: Episode, own: int) -> int:
    """A survey's or a score's episode goes by the seed of the one that it is about."""
    return int(episode.label.get("seed", own)) if "source" in episode.label else own


class EpisodeAnswers:
    def __init__(self, folder: RunFolder, spans: Spans, number: int) -> None:
        self._folder, self._spans, self._number = folder, spans, number
        self._series, self._turns = Series(folder, number), Turns(folder, number)
        self._record = lru_cache(4)(lambda tick: folder.tick(number, tick))
        self._transcript = Transcript(folder, number, self._record)
        self._pictures = Pictures(folder, number, self._record)
        self._whole_graph: tuple[int, Row] = -1, {}

    def episode(self) -> Row:
        folder = self._folder
        episode = folder.episode(self._number)
        plan, by_agent = episode.plan, folder.usage_by("agent", self._number)
        ladder = folder.call_rows.ladders(self._number)
        answer = {
            "id": episode.id,
            "scenario": plan.scenario,
            "label": episode.label,
            "status": status_of(episode, folder.is_live),
            "reason": episode.reason,
            "error": episode.error,
            "seed": seed_of(episode, plan.segments[-1].seed),
            "params": plan.params,
            "segments": [
                segment.model_dump(include={"first_tick", "seed", "model", "models"})
                | {"intervention": segment.intervention and segment.intervention.function}
                for segment in plan.segments
            ],
            "forked_at": (plan.parent or {}).get("tick"),
            "ticks": episode.ticks,
            "agents": episode.agents,
            "names": list(islice(folder.roster(self._number).everyone(), graph.MAX_AGENTS)),
            "digest": episode.digest,
            "outcome": episode.outcome,
            "failures": episode.failures,
            "scores": added_to(folder.path).get(origin_of(episode), {}),
            "score_notes": caveats_on_added(folder.path),
            "pictures": self._pictures.names(),
            "usage": folder.usage(self._number) | {"ladder": ladder},
            "by_model": folder.usage_by("model", self._number),
            "by_agent": by_agent[:_DEAREST],
            "paying_agents": len(by_agent),
            "validity": episode.validity,
            "timing": {"setup_s": episode.setup_s, "run_s": episode.run_s},
        }
        return shorten(answer, "outcome", _LONG_OUTCOME)

    def series(self) -> Row:
        return self._series.up_to(self._ticks())

    def tick(self, tick: int) -> Row:
        rows = self._folder.tick_rows.figures(self._number, tick, tick + 1)
        if not rows:
            fix = f"It has {self._ticks():,}, numbered from 0."
            raise BadInput(f"This episode has no tick {tick}.", fix, "unknown_tick")
        cost_usd = self._folder.ledger_rows.cost_of_tick(self._number, tick)
        metrics = json.loads(rows[0]["metrics"] or "{}")
        figures = {name: value for name, value in dict(rows[0]).items() if name != "changed"}
        return figures | {
            "cost_usd": cost_usd,
            "time": metrics.pop(WORLD_TIME, None),
            "metrics": {name: it for name, it in metrics.items() if not is_table_of_cells(it)},
            "pictures": picture_names(self._record(tick)),
        }

    def pictures(self, tick: int) -> Row:
        return self._pictures.of(tick)

    def transcript(
        self,
        tick: int = 0,
        until: int | None = None,
        offset: int = 0,
        limit: int = PAGE,
        types: str = "",
        q: str = "",
        agent: str = "",
        phase: str = "",
        topic: str = "",
    ) -> Row:
        wanted = set(types.split(",") if types else TYPES if q.strip() else EVENTS)
        if unknown := wanted.difference(TYPES):
            fix = f"Use any of: {','.join(TYPES)}."
            raise BadInput(f"No type of entry is named {min(unknown)!r:.80}.", fix)
        end = self._ticks() if until is None else min(self._ticks(), until + 1)
        search = Search(wanted, q, agent, phase, topic)
        return self._transcript.page(search, tick=tick, end=end, offset=offset, limit=limit)

    def graph(self, tick: int | None = None) -> Row:
        if tick is not None:
            record = self._record(tick)
            return graph.graph(record.roster, [record])
        if (ticks := self._ticks()) != self._whole_graph[0]:
            chosen, total = graph.sample(self._folder, self._number)
            drawn = graph.graph(self._folder.roster(self._number), map(self._record, chosen))
            counts = {"ticks_counted": len(chosen), "ticks_with_messages": total}
            self._whole_graph = ticks, drawn | counts
        return self._whole_graph[1]

    def turn(self, tick: int, agent: str, offset: int = 0, limit: int = PAGE) -> Row:
        turn = self._turns.turn(agent, tick, offset=offset, limit=limit)
        turn.pop("whole_tick", None)  # The transcript has it, a page at a time.
        for call in turn["calls"]:
            if call["purpose"] == "embed":  # Its reply is packed vectors.
                call |= {"reply": None, "result": None}
        if agent == ARBITER and turn["committed"]:
            turn["view"] = self._record(tick).view(-1)
        return turn

    def spans(self, tick: int, offset: int = 0, limit: int = PAGE) -> Row:
        row = self.tick(tick)
        timing = {"start": row["started"], "seconds": row["seconds"]}
        spans = self._spans.tree(self._number, tick, timing)
        # After a resume the calls may be older than the tick that used their answers.
        start = min(span["start"] for span in spans[2:])
        end = max(span["start"] + span["seconds"] for span in spans[2:])
        return {"start": start, "seconds": end - start} | page(spans, offset, limit)

    # The rest are no routes. A saved page needs them in place of a server.

    def prompts(self, tick: int, agents: Collection[str]) -> Row:
        return {"rows": self._transcript.whole_prompts(tick, agents)}

    def briefs(self, tick: int, agents: Iterable[str]) -> Row:
        return briefs(self._turns, self._record(tick), agents)

    def busy(self, tick: int) -> Row:
        return {"agents": with_more(self._turns, self._record(tick))}

    def _ticks(self) -> int:
        return self._folder.tick_rows.count(self._number)
