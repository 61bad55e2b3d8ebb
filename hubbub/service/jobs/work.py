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

from hubbub.documents.batch.planning import take_order
from hubbub.documents.batch.running import process_documents
from hubbub.errors import BadInput, Pause
from hubbub.experiments.design import conditions_of, seeds_of
from hubbub.experiments.sweeps import sweep
from hubbub.journal.manifest import Asking
from hubbub.runtime.commands.runs import resume, run
from hubbub.runtime.driver.service import as_hubbub_error
from hubbub.runtime.loading.scenarios import find_scenario
from hubbub.runtime.pacing import sharing
from hubbub.runtime.ray import cluster
from hubbub.runtime.settings import configure
from hubbub.service import guards
from hubbub.service.config import ServiceConfig
from hubbub.service.jobs.line import JobEnd
from hubbub.service.requests import DocsJob, JobSettings, RunJob, SweepJob, read_job

MODELS_VARIABLE = "HUBBUB_PRELOADED_MODELS"
# The settings that enter a result. A job keeps them, whatever flags a later server has.
_SHAPING = {"model", "models", "fallback_model", *Asking.model_fields}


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
            return options | chosen
        return {k: v for k, v in options.items() if k not in _SHAPING} | self.settings | chosen


def check(order: Order) -> dict[str, Any]:
    """Raise `BadInput` for a job that cannot or may not run. Returns the settings that it keeps."""
    job, options = read_job(order.request), order.options()
    config = configure(options)
    if isinstance(job, DocsJob):
        guards.check_schema(job.schema_)
        take_order([], _documents(order, job) | options)
    else:
        scenarios = order.config.scenarios
        scenario = find_scenario(name := guards.scenario_under(scenarios, job.scenario))
        folders = [Path.cwd(), *([scenarios, Path(name).parent] if scenarios else [])]
        if isinstance(job, RunJob):
            guards.check_params(scenario, job.params, folders)
            config.segment(0, job.seed)
        else:
            own = scenario.describe()["parameters"]
            varied = {key: values for key, values in job.vary.items() if key in own}
            guards.check_params(scenario, job.params, folders, varied)
            _check_varied_settings(job, own)
            seeds_of(job.seeds, len(conditions_of(scenario, job.params, job.vary, config)), config)
    return config.settings.model_dump(mode="json", include=_SHAPING, exclude_unset=True)


def perform(pipe: Connection, order: Order) -> None:
    """Run a job until it stops, and send the document that its command would print."""
    # The next server waits for this lock. If this one has gone already, no word comes.
    fcntl.flock(os.open(order.config.jobs, os.O_RDONLY), fcntl.LOCK_SH)
    try:
        pipe.send(("ready", ()))
        pipe.recv()
    except (EOFError, OSError):
        return
    line = JobEnd(pipe, capped=order.config.monthly_budget_usd is not None)
    sharing.join(line)
    cluster.borrow_from(line.ray)
    try:
        document = _go_on(order).to_dict()
    except Exception as error:
        known = as_hubbub_error(error)
        status = "paused" if isinstance(known, Pause) or known.code == "cluster" else "failed"
        document = {"status": status, "error": known.to_dict()}
    line.tell("done", json.dumps(document, default=str))


def _go_on(order: Order) -> Any:
    job, folder = read_job(order.request), order.folder
    # Events are in the folder. Without a listener, warnings would be printed too.
    options = order.options() | {"on_event": lambda event: None}
    if (folder / "manifest.json").exists():
        return resume(folder, **options)
    with suppress(FileNotFoundError):  # The manifest is written before anything happens.
        shutil.rmtree(folder)
    if isinstance(job, DocsJob):
        return process_documents(".", **_documents(order, job), **options)
    scenario = guards.scenario_under(order.config.scenarios, job.scenario)
    options |= {"ticks": job.ticks, "out": folder}
    if isinstance(job, RunJob):
        return run(scenario, job.params, seed=job.seed, **options)
    return sweep(scenario, job.params, vary=job.vary, seeds=job.seeds, plots=False, **options)


def _documents(order: Order, job: DocsJob) -> dict[str, Any]:
    others = {"kind", *JobSettings.model_fields}
    given = job.model_dump(by_alias=True, exclude=others, exclude_unset=True)
    places = {"base": order.config.uploads / order.id, "out": order.folder}
    return {name: value for name, value in given.items() if value is not None} | places


def _check_varied_settings(job: SweepJob, own: dict[str, Any]) -> None:
    for key in job.vary.keys() - own.keys():
        if key not in _SHAPING or key not in JobSettings.model_fields:
            fix = f"Its parameters are: {', '.join(own) or 'none'}."
            raise BadInput(f"{job.scenario} cannot vary {key!r:.80}.", fix, "unknown_parameter")
        for value in job.vary[key]:
            read_job({"kind": "run", "scenario": job.scenario, key: value})
