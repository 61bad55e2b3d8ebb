"""What is done with a job in a process of its own: checking it, and running it."""

import fcntl
import json
import os
import shutil
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from hubbub.documents.batch.options import check_options
from hubbub.documents.batch.running import process_documents
from hubbub.errors import BadInput, Pause
from hubbub.experiments.design import conditions_of, seeds_of
from hubbub.experiments.sweeps import sweep
from hubbub.journal.manifest import Asking
from hubbub.resuming import resume
from hubbub.runtime.commands.runs import run
from hubbub.runtime.driver.service import as_hubbub_error
from hubbub.runtime.loading.scenarios import Scenario, find_scenario
from hubbub.runtime.pacing import sharing
from hubbub.runtime.ray import cluster
from hubbub.runtime.session import signals
from hubbub.runtime.settings import configure, environment_with, specs_of
from hubbub.service import guards
from hubbub.service.config import ServiceConfig
from hubbub.service.jobs.line import JobEnd
from hubbub.service.requests import DocsJob, JobSettings, RunJob, SweepJob, read_job

# The settings that enter a result. A job keeps them, whatever flags a later server has.
_SHAPING = {"model", "models", "fallback_model", *Asking.model_fields}
_KEPT = {*_SHAPING, "base_url"}
# The server then gets a core before jobs do, and other programs still leave jobs a fair part.
_NICENESS = 5


@dataclass(frozen=True)
class Order:
    """One job, as its process is given it."""

    config: ServiceConfig
    id: str
    request: dict[str, Any]
    settings: dict[str, Any] | None = None
    """None until it has been checked."""

    @property
    def folder(self) -> Path:
        return self.config.jobs / self.id

    def options(self) -> dict[str, Any]:
        options, chosen = self.config.options, read_job(self.request).chosen()
        if "budget_usd" in chosen and (most := configure(options).settings.budget_usd) is not None:
            chosen["budget_usd"] = min(chosen["budget_usd"], most)
        if self.settings is None:
            if "model" in chosen:
                chosen["model"] = guards.offered_model(chosen["model"], options)
            return options | chosen
        kept = {k: v for k, v in (options | chosen).items() if k not in _KEPT} | self.settings
        # A model's server may have moved. But another vendor's must not get this job's key.
        server = configure(options)
        if server.settings.base_url and server.access.owner == configure(kept).access.owner:
            kept["base_url"] = server.settings.base_url
        return kept

    def varied(self, job: SweepJob, scenario: Scenario) -> dict[str, list[Any]]:
        """A sweep's `vary`, in which a setting must be one that a caller may choose."""
        own, vary = scenario.describe()["parameters"], dict(job.vary)
        for key in vary.keys() - own.keys():
            if key not in _SHAPING or key not in JobSettings.model_fields:
                fix = f"Its parameters are: {', '.join(own) or 'none'}."
                message = f"{job.scenario} cannot vary {key!r:.80}."
                raise BadInput(message, fix, "unknown_parameter")
            for value in vary[key]:
                read_job({"kind": "run", "scenario": job.scenario, key: value})
            if key == "model":
                vary[key] = [guards.offered_model(str(it), self.config.options) for it in vary[key]]
        return vary


def check(order: Order) -> dict[str, Any]:
    """Raise `BadInput` for a job that cannot or may not run. Returns the settings that it keeps."""
    job, options = read_job(order.request), order.options()
    config = configure(options)
    if isinstance(job, DocsJob):
        guards.check_schema([job.schema_, job.classes])
        check_options(_documents(order, job) | options)
    else:
        scenarios, models = (
            order.config.scenarios,
            specs_of(configure(order.config.options).settings),
        )
        scenario = find_scenario(name := guards.scenario_under(order.config, job.scenario))
        folders = [Path.cwd(), *([scenarios, Path(name).parent] if scenarios else [])]
        if isinstance(job, RunJob):
            guards.check_params(scenario, job.params, {}, folders, models)
            config.segment(0, job.seed)
        else:
            own = scenario.describe()["parameters"]
            varied = {key: values for key, values in job.vary.items() if key in own}
            guards.check_params(scenario, job.params, varied, folders, models)
            conditions = conditions_of(scenario, job.params, order.varied(job, scenario), config)
            seeds_of(job.seeds, len(conditions), config)
    return config.settings.model_dump(mode="json", include=_KEPT, exclude_unset=True)


def perform(pipe: Connection, order: Order) -> None:
    """Run a job until it stops, and send the document that its command would print."""
    # The next server waits for this lock. If this one has gone already, no word comes.
    fcntl.flock(os.open(order.config.jobs, os.O_RDONLY), fcntl.LOCK_SH)
    try:
        pipe.send(("ready", ()))
        pipe.recv()
    except (EOFError, OSError):
        return
    os.nice(_NICENESS)
    line = JobEnd(pipe, capped=order.config.monthly_budget_usd is not None)
    sharing.join(line)
    cluster.borrow_from(line.ray)
    try:
        with signals.reported():
            document = _go_on(order).to_dict()
    except Exception as error:
        known = as_hubbub_error(error)
        status = "paused" if isinstance(known, Pause) or known.code == "cluster" else "failed"
        document = {"status": status, "error": known.to_dict()}
    line.tell("done", json.dumps(document, default=str))


def _go_on(order: Order) -> Any:
    job, folder = read_job(order.request), order.folder
    # A model's line names its secret headers by variables that only the server's flags define.
    flags = order.config.options
    known = environment_with(flags.get("env_file"))
    os.environ.update({k: v for k, v in configure(flags).environment.items() if k not in known})
    # Events are in the folder. Without a listener, warnings would be printed too.
    options = order.options()
    options["on_event"] = lambda event: None
    if (folder / "manifest.json").exists():
        return resume(folder, **options)
    with suppress(FileNotFoundError):  # The manifest is written before anything happens.
        shutil.rmtree(folder)
    if isinstance(job, DocsJob):
        # By name: a folder that holds a `manifest.json` could be left out, as a run's.
        names = sorted(os.listdir(order.config.uploads / order.id))
        return process_documents(names, **_documents(order, job), **options)
    scenario = guards.scenario_under(order.config, job.scenario)
    options.update(ticks=job.ticks, out=folder)
    if isinstance(job, RunJob):
        return run(scenario, job.params, seed=job.seed, **options)
    vary = order.varied(job, find_scenario(scenario))
    return sweep(scenario, job.params, vary=vary, seeds=job.seeds, plots=False, **options)


def _documents(order: Order, job: DocsJob) -> dict[str, Any]:
    others = {"kind", *JobSettings.model_fields}
    given = job.model_dump(by_alias=True, exclude=others, exclude_unset=True)
    if job.ladder is not None:
        flags = order.config.options
        given["ladder"] = [guards.offered_model(it, flags, as_main=False) for it in job.ladder]
    places = {"base": order.config.uploads / order.id, "out": order.folder}
    return {name: value for name, value in given.items() if value is not None} | places
