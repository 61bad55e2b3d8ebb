"""Naming episodes, and making new run folders."""

import hashlib
import json
import platform
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from hubbub.errors import BadInput
from hubbub.hash_seed import pinning
from hubbub.journal.manifest import Manifest, Plan, Segment, write_whole
from hubbub.journal.sql.data_files import COPIES
from hubbub.journal.writer import Journal, cannot_write
from hubbub.models.spec import essence_of
from hubbub.runtime.loading.code import keep_copy, not_while_loading, source_hash
from hubbub.runtime.settings import Config, PathName

_PACKAGES = ("hubbub", "ray", "pydantic", "claude-agent-sdk", "pydantic-ai-slim", "openai")


def essence(segment: Segment) -> Segment:
    """Without its models' keys, prices and names."""
    models = {name: essence_of(line) for name, line in segment.models.items()}
    model = segment.model and essence_of(segment.model)
    return segment.model_copy(update={"model": model, "models": models})


def cell_of(plan: Plan) -> str:
    """Hashes what makes an episode itself. Code is left out: an edit must not buy a sweep twice."""
    segments = [
        segment.model_dump(exclude={"intervention", "backends"})
        | _by_identity(segment)
        | {"intervention": segment.intervention and segment.intervention.function}
        for segment in map(essence, plan.segments)
    ]
    parent = plan.parent and plan.parent["digest"]
    identity = [plan.scenario, plan.params, plan.ticks, segments, plan.input_hash, parent]
    return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:16]


def _by_identity(segment: Segment) -> dict[str, Any]:
    """A backend of the user's own counts as what it is, and not as the slot that it was given."""
    known = segment.backends
    models = {name: known.get(spec, spec) for name, spec in segment.models.items()}
    return {"model": known.get(segment.model or "", segment.model), "models": models}


@cache
def _versions() -> dict[str, str]:
    """Reading them takes longer than a small run does."""
    versions = {"python": platform.python_version()}
    for package in _PACKAGES:
        with suppress(PackageNotFoundError):
            versions[package] = version(package)
    return versions


def new_manifest(kind: str, scenario: str, config: Config, **fields: Any) -> Manifest:
    versions = dict(_versions())
    return Manifest.model_validate(
        {"kind": kind, "id": secrets.token_hex(16), "scenario": scenario, "versions": versions}
        | {"created": datetime.now(UTC).isoformat(timespec="seconds"), "settings": config.kept()}
        | {"pythonhashseed": pinning.of_hooks(config.settings.engine)}
        | fields
    )


def mirrored(plan: Plan) -> dict[str, Any]:
    """The fields of a single run's manifest that repeat its plan."""
    shared = {name: getattr(plan, name) for name in ("params", "segments", "parent")}
    return shared | {"source_hash": source_hash(plan.code)}


def place_for(out: PathName | None, name: str) -> Path:
    not_while_loading()
    if out is not None:
        return Path(out).expanduser()
    return Path("runs", f"{name}-{datetime.now():%Y%m%d-%H%M%S}-{secrets.token_hex(2)}")


@contextmanager
def unless_stillborn(journal: Journal) -> Iterator[Journal]:
    """Close a new folder, and take it back if bad input stops it before anything has happened."""
    try:
        yield journal
    except BadInput:
        spent = journal.call_rows.any_made() or journal.ledger_rows.any_billed()
        inherited = (journal.manifest.parent or {}).get("tick", 0)
        if not spent and not journal.tick_rows.any_from(inherited):
            journal.discard()
        raise
    finally:
        journal.close()


def with_sources(plan: Plan, journal: Journal) -> Plan:
    """Copy the code that has just been located into the folder, and note where it went."""
    try:
        segments = [
            s.model_copy(update={"intervention": keep_copy(s.intervention, journal.path)})
            if s.intervention and not s.intervention.copied_to
            else s
            for s in plan.segments
        ]
        code = keep_copy(plan.code, journal.path)
    except OSError as error:
        raise cannot_write(journal.path, error) from None
    return plan.model_copy(update={"code": code, "segments": segments})


def copy_sources(parent: Path, journal: Journal) -> None:
    """Give a fork its parent's sources and data files, without the parent's permissions."""
    try:
        for path in sorted({*parent.glob("source/**/*.py"), *parent.glob(f"{COPIES}/*/*")}):
            copy = journal.path / path.relative_to(parent)
            copy.parent.mkdir(parents=True, exist_ok=True)
            write_whole(copy, path.read_bytes())
    except OSError as error:
        raise cannot_write(journal.path, error) from None
