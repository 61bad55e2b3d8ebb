"""Hubbub: a runtime for multi-agent simulation on Ray.

Names are loaded when they are first used, so that importing this costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING

import hubbub.auditing  # noqa: F401
from hubbub.hash_seed.pinning import pin_script

pin_script()

if TYPE_CHECKING:
    from hubbub.actors.agent import Agent
    from hubbub.actors.arbiter import Arbiter
    from hubbub.actors.arrays.population import Population
    from hubbub.actors.arrays.turn import ArrayTurn
    from hubbub.actors.crowd import ArrayCrowd, Crowd
    from hubbub.actors.failure import Failure
    from hubbub.actors.mcp.server import mcp
    from hubbub.actors.meeting import Meeting
    from hubbub.actors.tick import Tick
    from hubbub.actors.tool import tool
    from hubbub.actors.turn import Turn
    from hubbub.actors.world import World, scenario
    from hubbub.bus.message import Kind, Message
    from hubbub.errors import (
        BadInput,
        HubbubError,
        InvalidAnswer,
        ModelError,
        ModelTimeout,
        PrivateTopic,
        ToolDenied,
        ToolError,
        UnknownAgent,
        Unsendable,
    )
    from hubbub.experiments.counterfactuals import counterfactual
    from hubbub.experiments.remeasuring import remeasure
    from hubbub.experiments.reopening import analyse
    from hubbub.experiments.results import SweepResult
    from hubbub.experiments.sweeps import sweep
    from hubbub.improving.running import improve
    from hubbub.journal.reports.insights import insights
    from hubbub.journal.reports.opened import Run, open_run
    from hubbub.models.images import Image
    from hubbub.models.spec import Model
    from hubbub.resuming import resume
    from hubbub.runtime.checks.estimate import estimate
    from hubbub.runtime.checks.verify import verify
    from hubbub.runtime.commands.forking import fork
    from hubbub.runtime.commands.many import run_many
    from hubbub.runtime.commands.replaying import replay
    from hubbub.runtime.commands.runs import arun, run
    from hubbub.runtime.driver.tools import approve
    from hubbub.runtime.result import Result
    from hubbub.studies.asking import Question
    from hubbub.studies.findings import Findings
    from hubbub.studies.interviews import Interview
    from hubbub.studies.judges import score
    from hubbub.studies.surveys import survey

# fmt: off
__all__ = [  # In the order of docs/api.md.
    "Agent", "Turn", "Arbiter", "Tick", "Message", "Kind", "Meeting", "Failure",
    "ArrayCrowd", "Population", "ArrayTurn",
    "World", "Crowd", "scenario", "tool", "mcp", "Model", "Image",
    "run", "arun", "run_many", "resume", "replay", "fork", "approve", "Result",
    "sweep", "counterfactual", "SweepResult", "verify", "estimate",
    "analyse", "remeasure", "survey", "Question", "Interview", "score", "Findings", "improve",
    "open_run", "Run", "insights",
    "HubbubError", "BadInput", "UnknownAgent", "Unsendable", "PrivateTopic",
    "ModelError", "InvalidAnswer", "ModelTimeout", "ToolError", "ToolDenied",
]
# fmt: on

_MODULES = ("documents", "extending", "memory", "models", "teams", "testing", "viewer", "worlds")
_HOMES = {
    "actors.agent": "Agent",
    "actors.arbiter": "Arbiter",
    "actors.crowd": "ArrayCrowd Crowd",
    "actors.failure": "Failure",
    "actors.meeting": "Meeting",
    "actors.mcp.server": "mcp",
    "actors.tick": "Tick",
    "actors.tool": "tool",
    "actors.turn": "Turn",
    "actors.arrays.population": "Population",
    "actors.arrays.turn": "ArrayTurn",
    "actors.world": "World scenario",
    "bus.message": "Kind Message",
    "errors": "BadInput HubbubError InvalidAnswer ModelError ModelTimeout PrivateTopic "
    "ToolDenied ToolError UnknownAgent Unsendable",
    "experiments.counterfactuals": "counterfactual",
    "experiments.remeasuring": "remeasure",
    "experiments.reopening": "analyse",
    "experiments.results": "SweepResult",
    "experiments.sweeps": "sweep",
    "improving.running": "improve",
    "journal.reports.insights": "insights",
    "journal.reports.opened": "Run open_run",
    "models.images": "Image",
    "models.spec": "Model",
    "runtime.driver.tools": "approve",
    "runtime.checks.estimate": "estimate",
    "runtime.commands.many": "run_many",
    "runtime.result": "Result",
    "runtime.commands.replaying": "replay",
    "runtime.commands.runs": "arun run",
    "runtime.commands.forking": "fork",
    "resuming": "resume",
    "runtime.checks.verify": "verify",
    "studies.asking": "Question",
    "studies.findings": "Findings",
    "studies.interviews": "Interview",
    "studies.judges": "score",
    "studies.surveys": "survey",
}


def __dir__() -> list[str]:
    return list(__all__)


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name == "__version__":
            return import_module("importlib.metadata").version("hubbub")
        if name in _MODULES:
            return import_module(f"hubbub.{name}")
        for home, names in _HOMES.items():
            if name in names.split():
                globals()[name] = getattr(import_module(f"hubbub.{home}"), name)
                return globals()[name]
        raise AttributeError(f"module 'hubbub' has no attribute {name!r}")
