"""Finding what would keep a scenario from being resumed, replayed or spread over hosts."""

import json
import os
import pickle
import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass
from itertools import zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Unpack

from hubbub.bus.message import ARBITER
from hubbub.errors import BadInput, HubbubError
from hubbub.journal.eventlog import read_events
from hubbub.journal.events import Events
from hubbub.journal.manifest import Plan
from hubbub.journal.reader import Episode, RunFolder
from hubbub.journal.records import Difference, TickRecord, first_difference
from hubbub.runtime.checks.trial import Trial, TrialInput
from hubbub.runtime.commands.runs import plan_for
from hubbub.runtime.commands.world_runner import ONE_ACTOR_EACH
from hubbub.runtime.loading.code import Function
from hubbub.runtime.loading.scenarios import ScenarioLike, find_scenario
from hubbub.runtime.result import Figures
from hubbub.runtime.settings import Config, configure
from hubbub.settings.options import Options

_CAUSES = {
    "wall clock": (
        "the wall clock, or another source that is new each time, such as uuid4 or Random()",
        "Use turn.tick for time and turn.rng for chance, or read the outside world in a @tool.",
    ),
    "global random": (
        "a global random generator, which no seed at import makes repeatable",
        "Use turn.rng or tick.rng; in a scenario or a crowd's factory, declare `rng`.",
    ),
    "set order": (
        "set order, or hash(), which differs from one process to the next",
        "Go through sorted(the_set), or keep a list or a dict.",
    ),
    "shared state": (
        "shared state, such as a global or a closure that is changed",
        "Keep state in attributes of the agent or the arbiter, and share it by message.",
    ),
    "checkpoint": (
        "state that a checkpoint does not hold, such as a library's own",
        "Keep state in attributes of the agent or the arbiter.",
    ),
}
# A set of two has one chance in two of keeping its order under another hash seed.
_HASH_SEEDS = (2, 3, 4, 5)
_IN_TRIAL = "_HUBBUB_IN_TRIAL"
_DIVERGED = re.compile(r"At tick (\d+), the (request.*?) of (.+) differs\.\n.*?: (.*)\n.*?: (.*)")


@dataclass(frozen=True)
class Verdict:
    """`repeatable` is None when the scenario could not be played to its end; see `error`.

    `difference` has the `tick`, the `agent`, `what` differed, both sides as `first` and `other`,
    the `trial`, and the likely `cause`: wall clock, global random, set order, shared state or
    checkpoint.
    `failures` are steps that raised in the first trial, whose remaining code went unchecked.
    """

    status: str
    repeatable: bool | None
    error: Figures | None
    scenario: str
    ticks: int
    agents: int
    digest: str | None
    failures: int
    difference: Figures | None
    trials: list[Figures]

    def to_dict(self) -> dict[str, Any]:
        """The document that `--json` prints."""
        return asdict(self)


def verify(
    scenario: ScenarioLike,
    params: Mapping[str, Any] | None = None,
    *,
    seed: int = 0,
    ticks: int | None = None,
    **options: Unpack[Options],
) -> Verdict:
    """Play a scenario in several processes, each different in one way, and compare the ticks.

    Asks get their offline answers, or else noise, and their prompts are compared too. Read tools
    run once, others are denied, and no folder is left. `engine="inline"` leaves out the trial on
    Ray, the only one in which agents share no process.
    """
    if _IN_TRIAL in os.environ:
        raise BadInput(
            "The scenario's file calls verify when it is imported.",
            'Put that call under `if __name__ == "__main__":`.',
        )
    config, found = configure(options), find_scenario(scenario)
    plan = plan_for(found, params, config.segment(0, seed), ticks)
    with TemporaryDirectory(prefix="hubbub-verify-") as scratch:
        return _Bench(found.function, plan, config, Path(scratch)).judge()


def _rounds(agents: int, ticks: int, config: Config) -> list[list[Trial]]:
    """A later round is played only if the earlier ones agree, so that no cause hides another."""
    settings = config.settings
    apart = max(1, agents) if agents <= ONE_ACTOR_EACH else 3
    hosts = settings.hosts if isinstance(settings.hosts, int) else apart
    placed = f"{hosts} host{'s' * (hosts > 1)}"
    on_ray = Trial(f"on Ray, {placed}", "shared state", engine="ray", hosts=hosts)
    return [
        [Trial("another clock", "wall clock", later=True)],
        [
            Trial("another global seed", "global random", reseeded=True),
            *(Trial(f"hash seed {n}", "set order", hash_seed=n) for n in _HASH_SEEDS),
            Trial(f"twice in a process, {placed}", "shared state", twice=True, hosts=hosts),
        ],
        [on_ray] if settings.engine == "ray" else [],
        [Trial("from a checkpoint", "checkpoint", restore_at=ticks // 2 or None, tolerant=False)],
    ]


class _Bench:
    def __init__(self, function: Function, plan: Plan, config: Config, scratch: Path) -> None:
        self._plan, self._config, self._scratch = plan, config, scratch
        self._pickled = None
        # Importing the caller's own script might do again whatever else it does, and pay for it.
        code = plan.code
        if code.file is None or "<" in code.function or code.module == "__main__":
            import cloudpickle

            self._pickled = cloudpickle.dumps(function)
        self._trials: list[Figures] = []
        self._first: Path | None = None
        self._used_global_random = False
        self._warnings: set[str] = set()

    def judge(self) -> Verdict:
        start = Trial("first run")
        self._play([start])
        self._first = self._folder(start) / "run"
        with RunFolder(self._first) as first:
            episode = first.episode()
            self._trials.append(Figures(name=start.name, digest=episode.digest, same=True))
            if episode.status != "finished":
                return self._verdict(episode, None, _unfinished(episode))
            for trials in _rounds(episode.agents, episode.ticks, self._config):
                self._play(trials)
                found = [(it, trial) for trial in trials if (it := self._compare(first, trial))]
                if found:
                    order = first.roster(episode.number)
                    earliest = min(found, key=lambda f: (f[0].tick, order.get(f[0].agent) or 0))
                    return self._blame(episode, *earliest)
            return self._verdict(episode, True, None)

    def _play(self, trials: Sequence[Trial]) -> None:
        width = min(4, os.cpu_count() or 1)
        for start in range(0, len(trials), width):
            group = trials[start : start + width]
            self._tell(f"Playing: {'; '.join(trial.name for trial in group)}.")
            with ExitStack() as exits:
                for process in [self._start(trial, exits) for trial in group]:
                    process.wait()
            for trial in group:
                self._read_report(trial)

    def _start(self, trial: Trial, exits: ExitStack) -> subprocess.Popen[bytes]:
        folder = self._folder(trial)
        folder.mkdir()
        job = TrialInput(
            trial, self._plan, self._config.settings, self._pickled, sys.path, self._first
        )
        (folder / "job").write_bytes(pickle.dumps(job))
        environment = os.environ | {"PYTHONHASHSEED": str(trial.hash_seed), _IN_TRIAL: "1"}
        if trial.later:  # `datetime.now` has a clock of its own, which only the zone can move.
            environment["TZ"] = "ELSEWHERE-13:37"
        process = subprocess.Popen(
            # -P, so that a user's queue.py cannot hide Python's.
            [sys.executable, "-P", "-m", "hubbub.runtime.checks.trial", folder / "job"],
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=exits.enter_context((folder / "log").open("wb")),
            stderr=subprocess.STDOUT,
        )
        exits.callback(_end, process)
        return process

    def _read_report(self, trial: Trial) -> None:
        folder = self._folder(trial)
        if not (folder / "report.json").exists():
            last_words = (folder / "log").read_text(errors="replace")[-1000:]
            raise HubbubError(
                f"The process of the trial {trial.name!r} died.\n{last_words}".rstrip(),
                "Try `hubbub run` with the same parameters and --model random.",
                "trial_died",
            )
        report = json.loads((folder / "report.json").read_text())
        if "error" in report:
            raise (BadInput if report["bad_input"] else HubbubError)(**report["error"])
        for event in read_events(folder / "run") if not trial.hash_seed else ():
            if event.get("level") == "warning" and event["message"] not in self._warnings:
                self._warnings.add(event["message"])
                self._tell(event["message"], "warning")
        if self._first is None:
            self._used_global_random = report["used_global_random"]

    def _compare(self, first: RunFolder, trial: Trial) -> Difference | None:
        with RunFolder(self._folder(trial) / "run") as other:
            episode = other.episode()
            if episode.status == "paused":
                raise HubbubError(**_unfinished(episode))
            difference = _parting(first, other)
        self._trials.append(Figures(name=trial.name, digest=episode.digest, same=not difference))
        return difference

    def _blame(self, episode: Episode, difference: Difference, trial: Trial) -> Verdict:
        # A scenario that seeds the generator itself gets past the trial that reseeds it.
        by_chance = trial.cause == "shared state" and self._used_global_random
        cause = "global random" if by_chance else trial.cause
        with RunFolder(self._folder(trial) / "run") as other:
            if (other.episode().error or {}).get("code") == "shared_state":
                cause = "shared state"
        words, fix = _CAUSES[cause]
        message = (
            f"{difference.agent} is not repeatable. {difference.describe('first run', trial.name)}"
            f"\nThe likely cause is {words}."
        )
        where = {"tick": difference.tick, "agent": difference.agent, "what": difference.what}
        sides = {"first": difference.left, "other": difference.right}
        found = Figures(where | sides, trial=trial.name, cause=cause)
        error = Figures(code="not_repeatable", message=message, fix=fix)
        return self._verdict(episode, False, error, found)

    def _verdict(
        self,
        episode: Episode,
        repeatable: bool | None,
        error: Figures | None,
        difference: Figures | None = None,
    ) -> Verdict:
        status = "finished" if repeatable else "failed"
        played = episode.ticks, episode.agents, episode.digest, episode.failures
        name = self._plan.scenario
        return Verdict(status, repeatable, error, name, *played, difference, self._trials)

    def _folder(self, trial: Trial) -> Path:
        return self._scratch / re.sub(r"\W+", "-", trial.name)

    def _tell(self, message: str, level: str = "info") -> None:
        Events(None, self._config.listeners).emit("log", level=level, message=message)


def _end(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.wait(20)
    process.kill()
    process.wait()


def _unfinished(episode: Episode) -> Figures:
    error = episode.error or {"code": "paused", "message": "The trial did not end."}
    return Figures(
        error, fix="The scenario has to play to its end first. Mend it, or give --ticks."
    )


def _parting(left: RunFolder, right: RunFolder) -> Difference | None:
    a, b = left.episode(), right.episode()
    rosters = left.cast(a.number).groups, right.cast(b.number).groups
    if rosters[0] != rosters[1]:
        return Difference(0, "the scenario", "roster", *rosters)
    shared = min(a.ticks, b.ticks)
    for tick in range(shared):
        if found := _in_tick(left.tick(a.number, tick), right.tick(b.number, tick)):
            return found
    if b.error and (call := _DIVERGED.search(b.error["message"])):
        return Difference(int(call[1]), call[3], f"tool {call[2]}", *map(_data, call.groups()[3:]))
    if b.error:
        return Difference(shared, ARBITER, "course", "goes on", b.error["message"])
    if a.ticks != b.ticks:
        return Difference(shared, "the scenario", "number of ticks", a.ticks, b.ticks)
    if a.digest == b.digest:
        return None
    # By default the outcome is the agents' own, by name.
    if isinstance(a.outcome, dict) and isinstance(b.outcome, dict):
        for name, mine in a.outcome.items():
            if mine != b.outcome.get(name) and left.roster(a.number).get(name) is not None:
                return Difference(shared, name, "outcome", mine, b.outcome.get(name))
    return Difference(shared, ARBITER, "outcome", a.outcome, b.outcome)


def _in_tick(left: TickRecord, right: TickRecord) -> Difference | None:
    """The digest covers no prompts, but a replay is held to them."""
    recorded, asked = first_difference(left, right), _in_asks(left, right)
    if recorded is None or asked is None:
        return recorded or asked
    if recorded.agent == ARBITER and _opening(left) != _opening(right):
        return recorded
    acted = [it for it in (asked, recorded) if it.agent != ARBITER] or [asked]
    return min(acted, key=lambda it: left.roster.get(it.agent) or 0)


def _opening(record: TickRecord) -> tuple[object, ...]:
    covered = record.covered
    return covered.phase, covered.view, covered.views, covered.shown, covered.opening


def _in_asks(left: TickRecord, right: TickRecord) -> Difference | None:
    asks: dict[str, tuple[list[Any], list[Any]]] = defaultdict(lambda: ([], []))
    for side, record in enumerate((left, right)):
        for ask in record.notes.asks:
            asks[ask.agent][side].append(ask)
    for name in sorted(asks, key=lambda name: (name == ARBITER, left.roster.get(name) or 0)):
        for a, b in zip_longest(*asks[name]):
            if a is None or b is None or a.prompt != b.prompt:
                return Difference(left.tick, name, "prompt", a and a.prompt, b and b.prompt)
            if a.background != b.background:
                what = "system prompt, notes or schema"
                return Difference(left.tick, name, what, a.background, b.background)
            if a.answer != b.answer:
                return Difference(left.tick, name, "offline answer", a.answer, b.answer)
    return None


def _data(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:  # It has been cut short.
        return text
