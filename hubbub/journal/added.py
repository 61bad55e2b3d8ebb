"""Measures that a survey or a judge has added to a folder's episodes, beside its journal."""

import json
from pathlib import Path
from typing import Any

from hubbub.journal.manifest import damaged, write_whole
from hubbub.journal.reader import Episode

# Each survey and each score is a folder of its own inside one of these.
SURVEYS, SCORES = "surveys", "scores"
_FILE = "measures.json"

# By the episode's origin, then by measure.
Added = dict[str, dict[str, Any]]


def origin_of(episode: Episode) -> str:
    """Its id or, if it only measures an earlier attempt anew, that attempt's."""
    return str(episode.label.get("origin", episode.id))


def inquiries_in(folder: Path) -> list[Path]:
    """The folders of a folder's surveys and scores."""
    found = (it for kind in (SCORES, SURVEYS) for it in folder.glob(f"{kind}/*/manifest.json"))
    return sorted(manifest.parent for manifest in found)


def keep_added(inquiry: Path, measures: Added) -> None:
    write_whole(inquiry / _FILE, json.dumps(measures).encode())


def added_to(folder: Path) -> Added:
    added: Added = {}
    for path in (inquiry / _FILE for inquiry in inquiries_in(folder)):
        try:
            for origin, measures in json.loads(path.read_bytes()).items() if path.exists() else ():
                added.setdefault(origin, {}).update(measures)
        except (ValueError, TypeError, AttributeError):
            raise damaged(folder, f"{path.relative_to(folder)} cannot be read") from None
    return added
