"""Measures that a survey or a judge has added to a folder's episodes, beside its journal."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import DecodeError, Struct, json

from hubbub.journal.manifest import damaged, write_whole
from hubbub.journal.reader import Episode

# Each survey and each score is a folder of its own inside one of these.
SURVEYS, SCORES = "surveys", "scores"
_FILE = "measures.json"
_CAVEATS = {
    "offline": "answers are not a model's.",
    "trimmed": "answers came from a context that was trimmed to fit.",
    "degraded": "answers were downgraded, as by a fallback model.",
}

# By the episode's origin, then by measure.
Added = dict[str, dict[str, Any]]


class _Kept(Struct):
    measures: Added
    validity: dict[str, int]


def origin_of(episode: Episode) -> str:
    """Its id or, if it only measures an earlier attempt anew, that attempt's."""
    return str(episode.label.get("origin", episode.id))


def inquiries_in(folder: Path) -> list[Path]:
    """The folders of a folder's surveys and scores."""
    found = (it for kind in (SCORES, SURVEYS) for it in folder.glob(f"{kind}/*/manifest.json"))
    return sorted(manifest.parent for manifest in found)


def keep_added(inquiry: Path, measures: Added, validity: dict[str, int]) -> None:
    write_whole(inquiry / _FILE, json.encode(_Kept(measures, validity)))


def added_to(folder: Path) -> Added:
    added: Added = {}
    for _, kept in _kept_in(folder):
        for origin, measures in kept.measures.items():
            added.setdefault(origin, {}).update(measures)
    return added


def caveats_on_added(folder: Path) -> list[str]:
    """What must stand beside these measures wherever they are shown, such as a dry run."""
    return [
        f"{name}: {caveat}" for name, it in _kept_in(folder) for caveat in caveats_on(it.validity)
    ]


def caveats_on(validity: dict[str, int]) -> list[str]:
    return [f"{count:,} {said}" for key, said in _CAVEATS.items() if (count := validity.get(key))]


def _kept_in(folder: Path) -> Iterator[tuple[str, _Kept]]:
    for inquiry in inquiries_in(folder):
        if (path := inquiry / _FILE).exists():
            try:
                yield inquiry.name, json.decode(path.read_bytes(), type=_Kept)
            except DecodeError:
                raise damaged(folder, f"{path.relative_to(folder)} cannot be read") from None
