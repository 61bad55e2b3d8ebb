"""`open_run`: a run folder in Python. It runs no code from the folder and changes nothing in it."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain, islice
from operator import index
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self, cast, get_args

from hubbub.errors import BadInput
from hubbub.journal.event_types import AnyEvent
from hubbub.journal.eventlog import end_of_events, event_filter, latest_events, read_events
from hubbub.journal.events import EventType
from hubbub.journal.reader import Episode, RunFolder
from hubbub.journal.reports import tables as flat
from hubbub.journal.reports.comparing import compare
from hubbub.journal.reports.overview import overview
from hubbub.journal.reports.showing import Showing
from hubbub.journal.reports.turns import Turns, bounds
from hubbub.journal.sql.episodes import LATEST

Data = dict[str, Any]
PathName = str | PathLike[str]


def open_run(path: PathName, *, episode: str | None = None) -> "Run":
    """Open a run or a batch, live or not. `episode` picks one of a batch by its id's start."""
    return Run(path, episode=episode)


class Run(Showing):
    """Its own methods give JSON data, as of the moment of the call. Close it, or use `with`.

    `offset` and `limit` page each list that can be long, and `NAME_count` is its whole length.
    """

    def __init__(self, path: PathName, *, episode: str | None = None) -> None:
        self._folder = RunFolder(path)
        self.path = self._folder.path
        try:
            found = None if episode is None else self._folder.episode(episode)
            self._number, self._id = found.number if found else None, found.id if found else None
        except BadInput:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Run {self.path}>"

    def close(self) -> None:
        self._folder.close()

    def summary(
        self, *, state: str | None = None, offset: int = 0, limit: int | None = 1000
    ) -> Data:
        """The run's document, with who is doing what `now`. `state` lists only those in it."""
        number = self._number if state is None else self._episode().number
        return overview(self._folder, number, state=state, offset=offset, limit=limit)

    def tick(self, number: int, *, offset: int = 0, limit: int | None = None) -> Data:
        """What the arbiter showed and ruled, and everyone's decisions, failures and messages."""
        return self._turns.tick(index(number), offset=offset, limit=limit)

    def turn(
        self, agent: str, tick: int | None = None, *, offset: int = 0, limit: int | None = None
    ) -> Data:
        """What an agent, or "arbiter", saw, asked and decided: by default, the last time."""
        tick = self._turns.last_tick(agent) if tick is None else index(tick)
        return self._turns.turn(agent, tick, offset=offset, limit=limit)

    def pictures(self, tick: int) -> list[Data]:
        """The pictures that the arbiter kept in a tick, with where each agent was."""
        return self._folder.tick(self._episode().number, index(tick)).pictures()

    def diff(self, other: "Run | PathName") -> Data:
        """Where this run (`left`) and another (`right`) part, and how their metrics differ."""
        if not isinstance(other, Run):
            with Run(other) as opened:
                return self.diff(opened)
        return compare((self._folder, self._episode()), (other._folder, other._episode()))

    def events(
        self,
        *,
        type: str | Iterable[str] = (),
        agent: str | Iterable[str] = (),
        tick: int | None = None,
        alerts: bool = False,
        last: int | None = None,
        follow: bool = False,
    ) -> Iterator[AnyEvent]:
        """Those that pass every filter, or the `last` of them. `follow` waits for the run's end."""
        types, agents = ([it] if isinstance(it, str) else list(it) for it in (type, agent))
        for name in set(types).difference(known := get_args(EventType)):
            raise BadInput(f"There is no type of event {name!r}.", f"Use {', '.join(known)}.")
        passes = event_filter(
            types=types, agents=agents, episode=self._number, tick=tick, alerts=alerts
        )
        start, earlier = 0, []
        if last is not None:
            start = end_of_events(self.path)
            matching = filter(passes, latest_events(self.path, end=start))
            earlier = list(islice(matching, *bounds(0, last)))[::-1]
        later = read_events(self.path, start=start, follow=lambda: follow and self._folder.is_live)
        return map(
            self._named, chain(earlier, filter(passes, later if follow or last is None else ()))
        )

    def rows(self, table: str) -> Iterator[Data]:
        """Stream the rows of one of the tables that `table` gives, or of `schemas`."""
        return flat.rows_of(self._folder, table, self._episodes(), whole_requests=True)

    def export(
        self,
        out: PathName | None = None,
        *,
        format: Literal["jsonl", "csv", "parquet"] = "jsonl",
        tables: str | Iterable[str] = (),
        force: bool = False,
        whole_requests: bool = False,
    ) -> Data:
        """Write every table, or those named, by default into NAME-export. `force` replaces.

        In JSONL a request names the history that it repeats, unless `whole_requests` is true.
        """
        into = Path(f"{self.path.resolve().name}-export" if out is None else out).expanduser()
        names = [tables] if isinstance(tables, str) else list(tables)
        episodes = self._episodes()
        return flat.export(
            self._folder,
            episodes,
            into,
            format=format,
            tables=names,
            force=force,
            whole_requests=whole_requests,
        )

    @cached_property
    def _turns(self) -> Turns:
        return Turns(self._folder, self._episode().number)

    @property
    def _only_episode(self) -> str | None:
        return self._id

    def _named(self, event: Data) -> AnyEvent:
        number = event.get("episode")
        if self._folder.manifest.kind != "run" and type(number) is int and 0 <= number < 2**63:
            event["episode_id"] = self._folder.episode_id(number)
        return cast(AnyEvent, event)

    def _episode(self) -> Episode:
        return self._folder.episode(self._number)

    def _episodes(self) -> list[Episode]:
        if self._number is not None:
            return [self._episode()]
        return list(self._folder.episodes(LATEST))
