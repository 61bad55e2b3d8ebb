"""The surveys and scores that have been made of a folder."""

import json
from pathlib import Path

from hubbub.errors import BadInput
from hubbub.journal.added import inquiries_in
from hubbub.journal.manifest import damaged, read_manifest
from hubbub.viewer.paging import Row, shorten

_ANSWERS = "answers.jsonl"


def files_in(folder: Path) -> list[Path]:
    """Those of them that the viewer reads."""
    names = ("manifest.json", _ANSWERS, "measures.json")
    return [inquiry / name for inquiry in inquiries_in(folder) for name in names]


def listed(folder: Path) -> list[Row]:
    """Those that have answers. The questions are known unless only their caller could name them."""
    rows = []
    for id, path in _by_id(folder).items():
        manifest = read_manifest(path)
        asked = (manifest.job.get("call") or {}).get("questions", {})
        questions = {key: it["text"] for key, it in asked.items()}
        rows.append({"id": id, "kind": manifest.kind, "name": path.name, "questions": questions})
    return rows


def answers(folder: Path, id: str) -> list[Row]:
    if (path := _by_id(folder).get(id)) is None:
        fix = "Give the id of one of the inquiries that /api/folder lists."
        raise BadInput(f"There is no survey or score {id!r:.80}.", fix, "unknown_inquiry")
    try:
        with (path / _ANSWERS).open("rb") as lines:
            return [shorten(shorten(json.loads(line), "payload"), "answer") for line in lines]
    except (ValueError, AttributeError):
        raise damaged(folder, f"{id}/{_ANSWERS} cannot be read") from None


def _by_id(folder: Path) -> dict[str, Path]:
    answered = (path for path in inquiries_in(folder) if (path / _ANSWERS).is_file())
    return {path.relative_to(folder).as_posix(): path for path in answered}
