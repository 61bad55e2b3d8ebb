"""One of `verify`'s trials, in its own process: `python -m hubbub.runtime.checks.trial JOB`."""

import json
import pickle
import random
import shutil
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from hubbub.errors import BadInput, HubbubError
from hubbub.journal.manifest import Plan
from hubbub.journal.reader import RunFolder
from hubbub.journal.writer import Journal
from hubbub.models.registry import Access
from hubbub.runtime.checks.dry_run import rehearse
from hubbub.runtime.loading.code import Function, find_again
from hubbub.runtime.settings import Config
from hubbub.settings.definition import Settings

# More than a year, and no whole number of weeks, days, hours, minutes or seconds.
_LATER_S = 431 * 86_400 + 7 * 3600 + 1021.37


@dataclass(frozen=True)
class Trial:
    """What differs from the first run, and the `cause` that a different result would point to."""

    name: str
    cause: str = ""
    hash_seed: int = 0
    later: bool = False
    reseeded: bool = False
    twice: bool = False
    engine: str = "inline"
    hosts: int = 1
    restore_at: int | None = None
    tolerant: bool = True
    """Let steps change shared variables, so that a later trial shows what comes of it."""


@dataclass(frozen=True)
class TrialInput:
    """`pickled` is a function that no import can find. Tools are answered from the run `first`."""

    trial: Trial
    plan: Plan
    settings: Settings
    pickled: bytes | None
    import_path: list[str]
    first: Path | None


def play(job: TrialInput, folder: Path) -> dict[str, object]:
    trial = job.trial
    sys.path[:] = job.import_path
    if trial.later:
        real, real_ns = time.time, time.time_ns
        time.time = lambda: real() + _LATER_S
        time.time_ns = lambda: real_ns() + int(_LATER_S * 1e9)
    _seed_globals(0)
    function: Function = (
        pickle.loads(job.pickled) if job.pickled else find_again(job.plan.code, folder)
    )
    # Only now, since a seed that is set at import does not make a generator an agent's own.
    _seed_globals(1 if trial.reseeded else 0)
    before = _global_state()
    placement = {"engine": trial.engine, "hosts": trial.hosts}
    placement |= {"address": None} if trial.engine == "inline" else {}
    config = Config(job.settings.model_copy(update=placement), Access(), {}, [], frozenset())

    def lend_tool_results(journal: Journal) -> None:
        """What a tool reads may change, and that is what the record is for."""
        if job.first is not None:
            with RunFolder(job.first) as first:
                journal.call_rows.copy(first.call_rows.of(first.episode().number))

    for _ in range(1 + trial.twice):
        shutil.rmtree(folder / "run", ignore_errors=True)
        rehearse(
            function,
            job.plan,
            config,
            folder / "run",
            lend_tool_results,
            tolerant=trial.tolerant,
            restore_at=trial.restore_at,
        )
    return {"used_global_random": _global_state() != before}


def _seed_globals(seed: int) -> None:
    random.seed(seed)
    if "numpy" in sys.modules:
        sys.modules["numpy"].random.seed(seed)


def _global_state() -> bytes:
    numpy = sys.modules.get("numpy.random")
    return pickle.dumps([random.getstate(), numpy and numpy.get_state()])


def main(path: Path) -> None:
    try:
        report = play(pickle.loads(path.read_bytes()), path.parent)
    except HubbubError as error:
        report = {"error": error.to_dict(), "bad_input": isinstance(error, BadInput)}
    path.with_name("report.json").write_text(json.dumps(report))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
