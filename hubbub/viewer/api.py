"""The read-only JSON API: which routes there are, and what each takes."""

import json
import threading
from collections import Counter
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from inspect import Parameter, signature
from os import PathLike
from pathlib import Path
from typing import Any

from hubbub.errors import BadInput
from hubbub.journal.manifest import damaged, read_manifest
from hubbub.journal.reader import VALIDITY, RunFolder
from hubbub.journal.reports.overview import last_ending
from hubbub.journal.reports.status import live_status
from hubbub.viewer.batch import inquiries
from hubbub.viewer.batch.answers import BatchAnswers
from hubbub.viewer.episode.answers import EpisodeAnswers
from hubbub.viewer.episode.spans import Spans
from hubbub.viewer.images import image
from hubbub.viewer.paging import MAX_PAGE, Row

OF_EPISODE = ("episode", "series", "tick", "transcript", "graph", "pictures", "turn", "spans")
OF_BATCH = ("episodes", "sweep", "documents", "document", "answers")
ROUTES = ("folder", "image", *OF_EPISODE, *OF_BATCH)

_FILES = (
    "manifest.json",
    "journal.db",
    "journal.db-wal",
    "events.jsonl",
    "summary.json",
    "results.jsonl",
    "corrections.jsonl",
)
_NUMBERS = dict.fromkeys(("tick", "until", "offset", "edge"), (0, 2**53)) | {"limit": (1, MAX_PAGE)}


def to_json(answer: object) -> str:
    return json.dumps(answer, separators=(",", ":"))


class Api:
    """Any thread may ask. It reads the files that `_files` lists, and no other."""

    def __init__(self, path: str | PathLike[str]) -> None:
        # A notebook may change its working folder while we serve.
        self._path, self._lock = Path(path).expanduser().absolute(), threading.Lock()
        _refuse_links(self._path)
        self._open(RunFolder(path))

    def _open(self, folder: RunFolder) -> None:
        folder.path = self._path
        self.folder, self._identity = folder, _identity(self._path)
        spans = Spans(folder.path / "events.jsonl")
        self._episode = lru_cache(8)(lambda number: EpisodeAnswers(folder, spans, number))
        self._batch = lru_cache(1)(lambda version: BatchAnswers(folder))
        self._totals = lru_cache(1)(lambda version: self._count())

    def close(self) -> None:
        with self._lock:
            self.folder.close()

    def get(self, path: str, query: Mapping[str, str]) -> Row:
        """Answer a request as it came: its numbers are text, and nothing in it is trusted."""
        route = path.removeprefix("/api/")
        if route not in ROUTES or route == path:
            fix = f"The routes are {', '.join(f'/api/{name}' for name in ROUTES)}."
            raise BadInput(f"There is no route {path!r:.80}.", fix, "unknown_route")
        options = {name: _read(name, text) for name, text in query.items()}
        with self._lock:
            _refuse_links(self._path)
            if _identity(self._path) != self._identity:
                old = self.folder
                self._open(RunFolder(self._path))
                old.close()
            answer = self._find(route, options)
            _check(route, signature(answer).parameters, options)
            return answer(**options)

    def ask(self, route: str, **options: Any) -> Row:
        with self._lock:
            return self._find(route, options)(**options)

    def _find(self, route: str, options: dict[str, Any]) -> Callable[..., Row]:
        if route == "folder":
            return self._folder
        if route == "image":
            return partial(image, self.folder)
        if route in OF_BATCH:
            source: object = self._batch(self._version())
        else:
            source = self._episode(self.folder.episode(options.pop("episode", None)).number)
        answer: Callable[..., Row] = getattr(source, route)
        return answer

    def _version(self) -> str:
        """Changes when anything that is shown may have."""
        folder = self.folder
        files = [file for file in _files(self._path) if not file.name.startswith("journal")]
        stamps = tuple(file.stat().st_mtime_ns if file.exists() else 0 for file in files)
        return f"{hash((folder.data_version(), folder.is_live, stamps)):x}"

    def _folder(self) -> Row:
        version, now = self._version(), live_status(self.folder)
        totals, manifest = self._totals(version), self.folder.manifest
        unended = totals["episodes"]["paused"] or not totals["episodes"]["total"]
        failed = totals["episodes"]["failed"] == totals["episodes"]["total"]
        ending = {"status": "paused" if unended else "failed" if failed else "finished"}
        if now["live"]:
            ending["status"] = "running"
        elif manifest.kind != "run" or unended:
            ending |= last_ending(self.folder, now["killed"], ending["status"], whole_batch=True)
        lists = {
            name: [_by_id(**row) for row in now[name]]
            for name in ("waiting", "processing", "was_waiting")
        }
        return {
            "id": self._identity,
            "kind": manifest.kind,
            "scenario": manifest.scenario,
            "created": manifest.created,
            "error": None,
            **ending,
            "version": version,
            **totals,
            "killed": now["killed"],
            "waiting_count": now["waiting_count"] + now["waiting_unnamed"],
            **lists,
        }

    def _count(self) -> Row:
        folder = self.folder
        folder.manifest = read_manifest(folder.path)  # A later command may have changed the job.
        episodes = dict.fromkeys(("total", "finished", "failed", "paused"), 0)
        validity, failures = Counter(dict.fromkeys(VALIDITY, 0)), 0
        for status, counts, failed, count in folder.episode_rows.standings():
            episodes["total"] += count
            episodes[status] += count
            failures += failed
            validity.update({name: each * count for name, each in counts.items()})
        return {
            "episodes": episodes,
            "failures": failures,
            "usage": folder.usage() | {"ladder": folder.call_rows.ladders(None)},
            "validity": validity,
            "inquiries": inquiries.listed(folder.path),
        }


def _identity(folder: Path) -> str:
    """Changes when another run, or another copy or format of this one, takes the folder's place."""
    manifest = read_manifest(folder)
    try:
        return f"{manifest.id}.{manifest.format}.{(folder / 'journal.db').stat().st_ino:x}"
    except OSError:
        raise damaged(folder, "journal.db is missing") from None


def _files(folder: Path) -> list[Path]:
    return [*(folder / name for name in _FILES), *inquiries.files_in(folder)]


def _by_id(episode_id: str, **row: Any) -> Row:
    """The API never names an episode by its number."""
    return row | {"episode": episode_id}


def _refuse_links(folder: Path) -> None:
    inside = folder.resolve()
    for file in _files(folder):
        if inside not in file.resolve().parents:
            raise BadInput(
                f"{file.relative_to(folder)} in {folder} is a link to a file outside the folder.",
                "Put a copy of the file in its place.",
                "outside_run",
            )


def _read(name: str, text: str) -> str | int:
    if name not in _NUMBERS:
        return text
    low, high = _NUMBERS[name]
    if not (text.isascii() and text.isdigit() and len(text) < 20 and low <= int(text) <= high):
        raise BadInput(f"{name} cannot be {text!r:.40}.", f"Give {low} to {high:,}.")
    return int(text)


def _check(route: str, taken: Mapping[str, Parameter], given: Mapping[str, object]) -> None:
    names = ["episode"] * (route in OF_EPISODE) + list(taken)
    fix = f"It takes: {', '.join(names) or 'nothing'}."
    if unknown := given.keys() - taken.keys():
        raise BadInput(f"/api/{route} takes no {min(unknown)!r:.40}.", fix)
    for name, parameter in taken.items():
        if parameter.default is parameter.empty and name not in given:
            raise BadInput(f"/api/{route} needs {name}.", fix)
