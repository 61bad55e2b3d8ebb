"""`remeasure`: new measures for runs that are already paid for."""

from dataclasses import replace
from typing import Unpack

from hubbub.errors import BadInput, HubbubError
from hubbub.experiments.results import SweepResult
from hubbub.experiments.sweeps import take_up
from hubbub.journal.reader import Episode, RunFolder
from hubbub.journal.writer import Journal
from hubbub.runtime.commands.audit import audit
from hubbub.runtime.commands.folders import copy_sources
from hubbub.runtime.commands.forking import fork_config
from hubbub.runtime.commands.kept_data import same_data
from hubbub.runtime.commands.rederiving import alone, likeness
from hubbub.runtime.commands.reviving import revive
from hubbub.runtime.commands.runs import begin
from hubbub.runtime.loading.scenarios import ScenarioLike
from hubbub.runtime.result import Result
from hubbub.runtime.session.session import complete
from hubbub.runtime.settings import PathName
from hubbub.settings.options import Options


def remeasure(
    folder: PathName,
    *,
    out: PathName | None = None,
    episode: str | None = None,
    scenario: ScenarioLike | None = None,
    **options: Unpack[Options],
) -> Result | SweepResult:
    """Work out outcomes and records again with today's code, from the recorded calls alone.

    A sweep gains a new attempt at each episode that differs, and keeps the old one. A run, or one
    `episode` of a batch, gives a new folder. Code that makes other calls is `BadInput`.
    """
    with RunFolder(folder) as parent:
        if parent.manifest.kind == "sweep" and episode is None:
            if out is not None:
                fix = "Leave --out out. To keep its files as they are, copy the folder first."
                raise BadInput("A sweep is measured again in its own folder.", fix)
            parent.close()
            return take_up(parent.path, scenario, options, only_rework=True)
        source = parent.episode(episode)
        audit(parent, source)
        if source.status != "finished":
            fix = f"Finish it first: hubbub resume {parent.path}"
            raise BadInput(f"The run is {source.status}, and so has no outcome to measure.", fix)
        files = parent.data_file_rows.of(source.number)
        with same_data(parent, files, source.plan.code, scenario, "use_copy"):
            return _into_a_new_folder(parent, source, out, scenario, options)


def _into_a_new_folder(
    parent: RunFolder,
    source: Episode,
    out: PathName | None,
    scenario: ScenarioLike | None,
    options: Options,
) -> Result:
    config = fork_config(parent, source, options)
    trial = revive(parent, source, alone(config), scenario, None)
    if isinstance(why := complete(likeness(parent, source, trial, alone(config))), HubbubError):
        raise BadInput(
            f"The record of {parent.path} cannot answer today's code. {why.message}\n",
            "Change only what is measured, or undo the change (source/ has the old code).",
            "source_changed",
        )
    spec = revive(parent, source, config, scenario, None)
    spec = replace(spec, episode=1)

    def inherit(journal: Journal) -> None:
        journal.inherit(parent, source.number, spec.episode, 0)
        journal.inherit_calls(parent, source.number, spec.episode, source.ticks)
        copy_sources(parent.path, journal)

    return complete(begin(spec, config, out, inherit))
