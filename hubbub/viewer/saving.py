"""One file that holds the page and the API's answers, and says what it has no room for."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from itertools import chain, islice
from os import PathLike
from pathlib import Path
from typing import Any

from hubbub.bus.message import ARBITER
from hubbub.errors import BadInput
from hubbub.journal.manifest import write_whole
from hubbub.viewer.api import Api, to_json
from hubbub.viewer.episode.transcript import RULINGS
from hubbub.viewer.page import single_file
from hubbub.viewer.paging import Row, names_in

MAX_BYTES = 16_000_000  # of answers; the tick or document that passes it is the last
MAX_TICKS = 1000
MAX_ENTRIES = 300  # of a tick's transcript, and of its spans
MAX_ROWS = 5000
MAX_EPISODES = 200

# Each turn is worked out from all the messages of its tick.
_MESSAGES_READ = 4_000_000
_BRIEFS = 250_000  # turns, in the whole file
_FEW = 50  # agents, whose turns are kept whole even if briefs would say as much
_BASELINES = 40
_IMAGE_EDGE = 800
_SHARED_FROM = 48
_PAGING = ("limit", "offset")

_TICKS = "The transcript, rulings, turns and spans of {count:,} ticks, which the charts still cover"
_ENTRIES = "Transcript entries past the first {most} of a tick, in {count:,} ticks"
_SPANS = "Spans past the first {most} of a tick, in {count:,} ticks"
_TURNS = "{count:,} turns that its transcript names or its pictures show"
_MAIL = "The mail of {count:,} turns, whose views and decisions it has"
_MESSAGES = "Messages past the first {most} of a turn, in {count:,} turns"
_PICTURES = "The pictures of {count:,} ticks"
_IMAGES = "{count:,} images that models were shown"
_ANSWERS = "{count:,} answers to surveys and scores"
_CHOICES = "The differences and effects from {count:,} other baselines"


@dataclass
class _Share:
    """What one tick may take: messages to read for whole turns, and turns and bytes in brief."""

    effort: int
    briefs: int
    brief_bytes: int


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
        self._briefs_left = _BRIEFS
        self._images_seen: set[str] = set()
        self._cut: Counter[str] = Counter()
        self.left_out: list[str] = []

    def save(self, only: str | None) -> Row:
        folder = self._keep("folder")
        if only is None and folder["kind"] == "run":
            only = self._api.folder.episode().id
        if folder["status"] == "running":
            self.left_out.append("All that happened after it was written: the run was going on.")
        episodes = [only] if only else self._batch(folder["kind"])
        for inquiry in folder["inquiries"]:
            self._inquiry(inquiry["id"], only)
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
            self._sweep()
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
            read = (row["episode"] for row in (*table["reports"], *rows))
            return list(dict.fromkeys(filter(None, read)))
        # Every condition has its first seed before any has its second.
        return [row["id"] for row in sorted(rows, key=lambda row: row["seed"])]

    def _sweep(self) -> None:
        conditions = self._keep("sweep")["conditions"]
        for done, condition in enumerate(conditions):
            if done == _BASELINES or self._size > MAX_BYTES // 4:
                self._cut[_CHOICES] += len(conditions) - done
                return
            self._keep("sweep", baseline=condition["name"])

    def _inquiry(self, inquiry: str, only: str | None) -> None:
        limit = MAX_ROWS if self._size < MAX_BYTES // 2 else 0
        table = self._api.ask("answers", inquiry=inquiry, episode=only or "", limit=limit)
        self._store("answers", {"inquiry": inquiry}, table)
        self._cut[_ANSWERS] += table["total"] - len(table["rows"])

    def _episode(self, episode: str) -> None:
        about = self._keep("episode", episode=episode)
        ticks = self._keep("series", episode=episode)["ticks"]
        self._keep("graph", episode=episode)
        chosen = list(range(min(ticks, MAX_TICKS // 2)))
        chosen += range(max(len(chosen), ticks - MAX_TICKS // 2), ticks)
        drawn = self._pictures(episode, chosen) if about["pictures"] else {}
        room, count = MAX_BYTES - self._size, max(1, len(chosen))
        share = _Share(_MESSAGES_READ // count, self._briefs_left // count, room // 2 // count)
        rows: list[Row] = []
        due, has_mail = 0, False
        for tick in chosen:
            if tick and not self._has_room:
                break
            where: Row = {"episode": episode, "tick": tick}
            figures = self._keep("tick", **where)
            has_mail = has_mail or figures["messages"] > 0 or tick > due
            rows += self._gap(due, tick)
            listed = self._tick(where)
            others = chain(about["names"], names_in(drawn.get(tick, [])))
            kept = self._turns(where, figures, listed, others, share, has_mail=has_mail)
            prompts = self._api.ask("prompts", **where, agents=kept)["rows"]
            rows += [self._weighed(row) for row in (*listed, *prompts)]
            due = tick + 1
        rows += self._gap(due, ticks)
        self._answers[f"transcript/{episode}"] = {"rows": rows}

    def _pictures(self, episode: str, ticks: list[int]) -> dict[int, list[Any]]:
        """They may take half of the room that is left. Returns the agents that each tick draws."""
        most, drawn = (self._size + MAX_BYTES) // 2, dict[int, list[Any]]()
        kept = cache(lambda tick: self._keep("pictures", episode=episode, tick=tick))
        # The ends, the middle, the quarters and so on, so that those that fit span the run.
        for at in sorted(range(len(ticks)), key=lambda at: (0 < at < len(ticks) - 1, -(at & -at))):
            if drawn and self._size > most:
                break
            sources = dict.fromkeys([ticks[at], *kept(ticks[at])["earlier"].values()])
            pictures = (picture for tick in sources for picture in kept(tick)["pictures"])
            drawn[ticks[at]] = [run for picture in pictures for run in picture["agents"]]
        self._cut[_PICTURES] += len(ticks) - len(drawn)
        return drawn

    def _gap(self, first: int, end: int) -> list[Row]:
        if first == end:
            return []
        self._cut[_TICKS] += end - first
        said = f"Ticks {first:,} to {end - 1:,} are not in this file."
        return [{"tick": first, "last": end - 1, "type": "gap", "value": said}]

    def _tick(self, where: Row) -> list[Row]:
        """Keep a tick's graph and spans. Returns its transcript."""
        self._keep("graph", **where)
        if self._keep("spans", **where, limit=MAX_ENTRIES)["total"] > MAX_ENTRIES:
            self._cut[_SPANS] += 1
        rows = self._entries(where, "")
        if len(rows) <= MAX_ENTRIES:
            return rows
        self._cut[_ENTRIES] += 1
        rows = rows[:MAX_ENTRIES]
        rulings = [it for it in self._entries(where, ",".join(RULINGS)) if it not in rows]
        said = f"Only the first {MAX_ENTRIES} entries and rulings of this tick are in this file."
        return [*rows, *rulings, {"tick": where["tick"], "type": "gap", "value": said}]

    def _turns(
        self,
        where: Row,
        figures: Row,
        rows: list[Row],
        others: Iterable[str],
        share: _Share,
        *,
        has_mail: bool,
    ) -> set[str]:
        """Keep whole those that hold the most, and the rest in brief. Returns the first."""
        busy = self._api.ask("busy", **where)["agents"]
        listed = [row["agent"] for row in rows if "agent" in row]
        wanted = list(dict.fromkeys([ARBITER, *busy[:MAX_ENTRIES], *listed, *others]))
        is_plain = not has_mail and len(wanted) > _FEW
        whole = wanted[: 1 + (len(busy[:MAX_ENTRIES]) if is_plain else MAX_ENTRIES)]
        room = share.effort // (1 + max(figures["messages"], figures["steps"] // 20))
        kept: set[str] = set()
        for agent in whole:
            if len(kept) > 1 and (len(kept) >= room or not self._has_room):
                break
            turn = self._keep("turn", **where, agent=agent, limit=MAX_ENTRIES)
            self._cut[_MESSAGES] += max(turn["inbox_count"], turn["sent_count"]) > MAX_ENTRIES
            self._images(turn["calls"])
            kept.add(agent)
        taken = kept.union(busy)
        rest = islice((it for it in wanted if it not in taken), max(MAX_ENTRIES, share.briefs))
        in_brief = self._briefs(where, list(rest), share, has_mail)
        self._cut[_MAIL] += in_brief * has_mail
        self._cut[_TURNS] += len(wanted) - len(kept) - in_brief
        return kept

    def _briefs(self, where: Row, agents: list[str], share: _Share, has_mail: bool) -> int:
        """Returns how many there was room for."""
        while agents:
            answer = self._api.ask("briefs", **where, agents=agents)
            self._briefs_left -= len(agents)
            if (size := len(to_json(answer))) <= share.brief_bytes or len(agents) <= MAX_ENTRIES:
                self._store("briefs", where, answer | {"has_mail": has_mail})
                self._images([call for it in answer["groups"].values() for call in it["calls"]])
                return len(answer["of"])
            share.briefs = max(MAX_ENTRIES, int(0.9 * len(agents) * share.brief_bytes / size))
            agents = agents[: share.briefs]
        return 0

    def _images(self, calls: list[Row]) -> None:
        entries = (entry for call in calls for entry in call["request"].get("entries", ()))
        for id in {image["id"] for entry in entries for image in entry.get("images", ())}:
            if id in self._images_seen:
                continue
            self._images_seen.add(id)
            if self._size < MAX_BYTES * 3 // 4:
                self._store("image", {"id": id}, self._api.ask("image", id=id, edge=_IMAGE_EDGE))
            else:
                self._cut[_IMAGES] += 1

    def _entries(self, where: Row, types: str) -> list[Row]:
        until, limit = where["tick"], MAX_ENTRIES + 1
        found = self._api.ask("transcript", **where, until=until, types=types, limit=limit)
        return list(found["rows"])

    def _keep(self, route: str, **options: Any) -> Row:
        answer = self._api.ask(route, **options)
        self._store(route, options, answer)
        return answer

    def _store(self, route: str, options: Row, answer: Row) -> None:
        """Under the key by which common/saved.js looks it up."""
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
            is_plain = set(map(type, value)) <= {int, float}
            return value if is_plain else [self._shared(item) for item in value]
        if not isinstance(value, str) or (len(value) < _SHARED_FROM and value[:1] != "\0"):
            return value
        if value not in self._strings:
            self._strings[value] = len(self._strings)
            self._size += len(to_json(value))
        return f"\0{self._strings[value]}"
