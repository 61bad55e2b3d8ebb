"""One file that holds the page and the API's answers, and says what it has no room for."""

from collections import Counter
from os import PathLike
from pathlib import Path
from typing import Any

from hubbub.bus.message import ARBITER
from hubbub.errors import BadInput
from hubbub.journal.manifest import write_whole
from hubbub.viewer.api import Api, to_json
from hubbub.viewer.episode.transcript import RULINGS
from hubbub.viewer.page import single_file
from hubbub.viewer.paging import Row

MAX_BYTES = 16_000_000  # of answers; the tick or document that passes it is the last
MAX_TICKS = 1000
MAX_ENTRIES = 300  # of a tick's transcript, and of its spans
MAX_ROWS = 5000
MAX_EPISODES = 200

# Each turn is worked out from all the messages of its tick.
_MESSAGES_READ = 4_000_000
_SHARED_FROM = 48
_PAGING = ("limit", "offset")

_TICKS = "The transcript, rulings, turns and spans of {count:,} ticks, which the charts still cover"
_ENTRIES = "Entries past the first {most} of a tick, with their turns, in {count:,} ticks"
_SPANS = "Spans past the first {most} of a tick, in {count:,} ticks"
_TURNS = "The view, inbox and prompts of {count:,} turns that its transcript names"
_MESSAGES = "Messages past the first {most} of a turn, in {count:,} turns"


def write_html(
    folder: str | PathLike[str], file: str | PathLike[str], *, episode: str | None = None
) -> list[str]:
    """Write the viewer and a folder's record as one file that needs no server and no network.

    It returns what the file leaves out of a very large folder, as sentences that the page shows
    too. With `episode`, an id or the start of one, the file has that episode alone.
    """
    api, target = Api(folder), Path(file).expanduser()
    try:
        precious = target.exists() or _is_in(target, api.folder.path)
        if target.is_dir() or (precious and not _is_html(target)):
            what = "is a folder" if target.is_dir() else "could replace a file that is no page"
            raise BadInput(f"{target} {what}.", "Give a file's name, such as run.html.")
        saver = _Saver(api)
        saved = saver.save(None if episode is None else api.folder.episode(episode).id)
    finally:
        api.close()
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        write_whole(target, single_file(to_json(saved)).encode())
    except OSError as error:
        why = f"{target} cannot be written: {error.strerror}."
        raise BadInput(why, "Choose another place.") from None
    return saver.left_out


def _is_in(file: Path, folder: Path) -> bool:
    return folder.resolve() in file.resolve().parents


def _is_html(file: Path) -> bool:
    return file.suffix.lower() in (".html", ".htm")


class _Saver:
    def __init__(self, api: Api) -> None:
        self._api, self._size = api, 0
        self._answers: dict[str, Any] = {}
        self._strings: dict[str, int] = {}
        self._cut: Counter[str] = Counter()
        self.left_out: list[str] = []

    def save(self, only: str | None) -> Row:
        folder = self._keep("folder")
        if only is None and folder["kind"] == "run":
            only = self._api.folder.episode().id
        if folder["status"] == "running":
            self.left_out.append("All that happened after it was written: the run was going on.")
        episodes = [only] if only else self._batch(folder["kind"])
        saved = 0
        while saved < min(len(episodes), MAX_EPISODES) and self._has_room:
            self._episode(episodes[saved])
            saved += 1
        if saved < len(episodes):
            self._leave(f"The record of {len(episodes) - saved:,} of {len(episodes):,} episodes")
        for what, count in (+self._cut).items():
            self._leave(what.format(count=count, most=MAX_ENTRIES))
        return {
            "episode": only,
            "left_out": self.left_out,
            "strings": list(self._strings),
            "answers": self._answers,
        }

    @property
    def _has_room(self) -> bool:
        return self._size < MAX_BYTES

    def _leave(self, what: str) -> None:
        self.left_out.append(f"{what}.")

    def _batch(self, kind: str) -> list[str]:
        """Keep a batch's tables. Returns its episodes, in the order in which they get room."""
        if kind == "sweep":
            self._keep("sweep")
        route = "documents" if kind == "docs" else "episodes"
        table = self._api.ask(route, limit=MAX_ROWS)
        rows = []
        for row in table["rows"]:
            if not self._has_room:
                break
            if kind == "docs":
                self._keep("document", file=row["file"])
            self._size += len(to_json(row))
            rows.append(row)
        self._store(route, {}, table | {"rows": rows})
        if len(rows) < table["total"]:
            self._leave(f"The last {table['total'] - len(rows):,} of {table['total']:,} {route}")
        if kind == "docs":
            return list(dict.fromkeys(row["episode"] for row in rows if row["episode"]))
        # Every condition has its first seed before any has its second.
        return [row["id"] for row in sorted(rows, key=lambda row: row["seed"])]

    def _episode(self, episode: str) -> None:
        names = self._keep("episode", episode=episode)["names"]
        ticks = self._keep("series", episode=episode)["ticks"]
        self._keep("graph", episode=episode)
        chosen = list(range(min(ticks, MAX_TICKS // 2)))
        chosen += range(max(len(chosen), ticks - MAX_TICKS // 2), ticks)
        rows: list[Row] = []
        due = 0
        for tick in chosen:
            if tick and not self._has_room:
                break
            rows += self._gap(due, tick)
            rows += self._tick(episode, tick, names, _MESSAGES_READ // len(chosen))
            due = tick + 1
        rows += self._gap(due, ticks)
        self._answers[f"transcript/{episode}"] = {"rows": rows}

    def _gap(self, first: int, end: int) -> list[Row]:
        if first == end:
            return []
        self._cut[_TICKS] += end - first
        said = f"Ticks {first:,} to {end - 1:,} are not in this file."
        return [{"tick": first, "last": end - 1, "type": "gap", "value": said}]

    def _tick(self, episode: str, tick: int, names: list[str], effort: int) -> list[Row]:
        where: Row = {"episode": episode, "tick": tick}
        messages = self._keep("tick", **where)["messages"]
        self._keep("graph", **where)
        if self._keep("spans", **where, limit=MAX_ENTRIES)["total"] > MAX_ENTRIES:
            self._cut[_SPANS] += 1
        rows = self._entries(episode, tick, "")
        if len(rows) > MAX_ENTRIES:
            self._cut[_ENTRIES] += 1
            rows = rows[:MAX_ENTRIES]
            rulings = [
                it for it in self._entries(episode, tick, ",".join(RULINGS)) if it not in rows
            ]
            said = (
                f"Only the first {MAX_ENTRIES} entries and rulings of this tick are in this file."
            )
            rows += [*rulings, {"tick": tick, "type": "gap", "value": said}]
        listed = list(dict.fromkeys(row["agent"] for row in rows if "agent" in row))
        self._turns(where, listed, names, effort // (messages + 1))
        return [self._weighed(row) for row in rows]

    def _turns(self, where: Row, listed: list[str], names: list[str], room: int) -> None:
        """Those behind the transcript's entries first, and then those of who else is drawn."""
        for done, agent in enumerate(dict.fromkeys([*listed, ARBITER, *names])):
            if done and (done >= room or not self._has_room):
                self._cut[_TURNS] += max(0, len(listed) - done)
                return
            turn = self._keep("turn", **where, agent=agent, limit=MAX_ENTRIES)
            self._cut[_MESSAGES] += max(turn["inbox_count"], turn["sent_count"]) > MAX_ENTRIES

    def _entries(self, episode: str, tick: int, types: str) -> list[Row]:
        found = self._api.ask(
            "transcript", episode=episode, tick=tick, until=tick, types=types, limit=MAX_ENTRIES + 1
        )
        return list(found["rows"])

    def _keep(self, route: str, **options: Any) -> Row:
        answer = self._api.ask(route, **options)
        self._store(route, options, answer)
        return answer

    def _store(self, route: str, options: Row, answer: Row) -> None:
        """Under the key by which api.js looks it up."""
        place = [str(options[name]) for name in sorted(options) if name not in _PAGING]
        self._answers["/".join([route, *place])] = self._weighed(answer)

    def _weighed(self, answer: Row) -> Row:
        shared: Row = self._shared(answer)
        self._size += len(to_json(shared))
        return shared

    def _shared(self, value: Any) -> Any:
        """Each prompt repeats those before it, so a long string is kept once, under a number."""
        if isinstance(value, dict):
            return {key: self._shared(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._shared(item) for item in value]
        if not isinstance(value, str) or (len(value) < _SHARED_FROM and value[:1] != "\0"):
            return value
        if value not in self._strings:
            self._strings[value] = len(self._strings)
            self._size += len(to_json(value))
        return f"\0{self._strings[value]}"
