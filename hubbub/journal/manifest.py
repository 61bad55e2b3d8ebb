"""`manifest.json`, and the plan of an episode."""

import json
import os
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from hubbub.errors import BadInput
from hubbub.masking import mask

FORMAT = 2
TIERS = ("fast", "balanced", "deep")


class _Data(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Code(_Data):
    """Where a user's function is. `files` are the hashes of its sources, by path under `root`."""

    module: str
    function: str
    root: str | None = None
    file: str | None = None
    files: dict[str, str] = {}
    copied_to: str | None = None
    is_script: bool = False
    """Whether only the statements that the function needs are run when its file is loaded."""
    values: dict[str, Any] = {}
    """What the script had set for this run, in statements that are not run again, and its argv."""


class Asking(_Data):
    """The settings that shape a request. They are kept so that new defaults break no replay."""

    max_tokens: int
    context_tokens: int
    max_repairs: int
    max_tool_rounds: int
    temperature: float | None
    effort: str | None


class Segment(_Data):
    """What holds from one tick on. A fork adds a segment, as does a resume with other models."""

    first_tick: int
    seed: int
    model: str | None
    models: dict[str, str]
    play: list[str]
    asking: Asking
    intervention: Code | None = None
    backends: dict[str, str] = {}
    """What each backend of the user's own is, by its name among the models."""

    def model_for(self, agent: str, wanted: str | None) -> str | None:
        if agent in self.play:
            return "human"
        if wanted is None or self.model in ("offline", "random"):
            return self.model
        return self.models.get(wanted, self.model if wanted in TIERS else wanted)


def segment_at(segments: list[Segment], tick: int) -> Segment:
    return next(segment for segment in reversed(segments) if segment.first_tick <= tick)


class Plan(_Data):
    """All that is needed to run an episode again. `ticks` overrides the world's own limit."""

    scenario: str
    code: Code
    params: dict[str, Any]
    ticks: int | None
    segments: list[Segment]
    input_hash: str | None = None
    parent: dict[str, Any] | None = None
    data_files: dict[str, str] | None = None
    """In a sweep, the hashes of the files that the episode may depend on, by their paths."""
    format: int = 1
    """The format under which the episode began. It holds for a resume and a fork of it too."""


class Manifest(_Data):
    """A single run's plan is repeated here for people. A batch has `job` instead."""

    format: int = FORMAT
    kind: Literal["run", "many", "sweep", "docs", "improve", "survey", "score"]
    id: str
    created: str
    scenario: str
    params: dict[str, Any] = {}
    segments: list[Segment] = []
    parent: dict[str, Any] | None = None
    source_hash: str | None = None
    job: dict[str, Any] = {}
    settings: dict[str, Any]
    versions: dict[str, str]
    pythonhashseed: int | None = None
    """Of the processes that first ran the hooks. None if it was random, or was not recorded."""


def damaged(folder: Path, why: object) -> BadInput:
    return BadInput(
        f"The run folder {folder} is damaged: {why}.",
        "Restore it from a copy. It has been left as it is.",
        "damaged_run",
    )


def read_manifest(folder: Path) -> Manifest:
    path = folder / "manifest.json"
    if not path.is_file():
        if (folder / "journal.db").exists():
            if not (folder / "events.jsonl").exists() and not (folder / "source").exists():
                message = f"{folder} has no manifest.json: it was stopped before its run began."
                raise BadInput(message, "Give the first command again.", "not_a_run")
            raise damaged(folder, "manifest.json is missing")
        problem = "holds no run" if folder.is_dir() else "is not a folder"
        inside = max(folder.glob("*/journal.db"), key=os.path.getmtime, default=None)
        fix = f"Did you mean {inside.parent}?" if inside else "Give the path that a run printed."
        raise BadInput(f"{folder} {problem}.", fix, "not_a_run")
    try:
        data = json.loads(path.read_bytes())
        version = data["format"]
        if version > FORMAT:
            raise BadInput(
                f"{folder} has format {version}, and this Hubbub reads up to {FORMAT}.",
                "Upgrade Hubbub. The folder has been left as it is.",
                "newer_format",
            )
        return Manifest.model_validate(data)
    except BadInput:
        raise
    except (ValueError, LookupError, TypeError, OSError, RecursionError) as error:
        why = "is not a manifest" if isinstance(error, ValidationError) else "cannot be read"
        raise damaged(folder, f"manifest.json {why}") from None


def write_manifest(folder: Path, manifest: Manifest) -> None:
    write_whole(folder / "manifest.json", mask(f"{manifest.model_dump_json(indent=2)}\n".encode()))


def write_whole(path: Path, data: bytes) -> None:
    """After a crash the file is the old one or the new one."""
    draft = path.with_name(f".{path.name}.part")
    try:
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
