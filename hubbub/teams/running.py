"""A team as a run of its own: who hands it the tasks, and how a resume finds it again."""

import inspect
import secrets
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import is_dataclass
from functools import reduce
from importlib import import_module
from typing import Any

from pydantic import BaseModel

from hubbub import Arbiter, BadInput, Kind, Tick, Unsendable, World, scenario
from hubbub.extending import holds_classes
from hubbub.teams.checks import adapter_of

_USE_WORLD = "Or return team.world(...) from a @scenario of your own, which takes any payload."


class Client(Arbiter):
    """An arbiter that hands the agent named `team` its tasks, and stops when all are answered.

    Its outcome is `{"result": ..., "error": ...}` for each task, as a list unless `single`.
    """

    def __init__(self, tasks: list[Any], single: bool, team: str = "team") -> None:
        self._tasks, self._single, self._team = tasks, single, team
        self._answers: dict[Any, dict[str, Any] | None] = {}

    def open(self, tick: Tick[Any, Any]) -> None:
        tasks, self._tasks = self._tasks, []
        for number, task in enumerate(tasks):
            task_id = f"task-{number}"
            try:
                tick.send(self._team, task, task_id=task_id)
                self._answers[task_id] = None
            except Unsendable as error:
                self._answers[task_id] = {"result": None, "error": str(error)}

    def resolve(self, tick: Tick[Any, Any]) -> None:
        for message in tick.inbox:
            if message.sender == self._team:
                field = "result" if message.kind is Kind.RESULT else "error"
                answer = {"result": None, "error": None} | {field: message.payload}
                self._answers[message.task_id] = answer
        if not self.tasks_unanswered():
            failed = sum(it["error"] is not None for it in self._answers.values() if it)
            tick.stop(f"{failed} of {len(self._answers)} tasks failed" if failed else "done")

    def tasks_unanswered(self) -> int:
        return len(self._tasks) + sum(answer is None for answer in self._answers.values())

    def outcome(self, agents: dict[str, Any]) -> Any:
        unfinished = {"result": None, "error": "The run reached its tick limit first."}
        answers = [answer or unfinished for answer in self._answers.values()]
        answers += [unfinished] * len(self._tasks)
        return answers[0] if self._single else answers


def listed(task: Any, tasks: Iterable[Any] | None) -> tuple[list[Any], bool]:
    """The tasks, and whether there is just the one."""
    if (task is None) == (tasks is None):
        raise BadInput("A team is run on one task, or on many.", "Pass either task or tasks=[...].")
    if tasks is None:
        return [task], True
    if hasattr(tasks, "itertuples"):  # A data frame would give its columns' names.
        fix = 'Pass one of its columns, or frame.to_dict("records") for its rows.'
        raise BadInput("tasks is a data frame.", fix)
    if isinstance(tasks, str | bytes | Mapping | set | frozenset | BaseModel) or not isinstance(
        tasks, Iterable
    ):
        raise BadInput(f"tasks is of type {type(tasks).__name__}.", "Pass a list of tasks.")
    return list(tasks), False


def calling_module() -> str:
    """The user's module. Its files are kept with a run, and sent to the run's workers."""
    frame = inspect.currentframe()
    while frame is not None and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    return "__main__" if frame is None else str(frame.f_globals.get("__name__", "__main__"))


def parameters(tasks: list[Any], single: bool, home: str) -> dict[str, Any]:
    """Tasks as the manifest keeps them: JSON data, and the name of their class if they have one."""
    params: dict[str, Any] = {}
    cls = type(tasks[0]) if tasks else dict
    typed = issubclass(cls, BaseModel) or is_dataclass(cls)
    if typed and all(type(task) is cls for task in tasks):
        name = f"{'' if cls.__module__ == home else cls.__module__}:{cls.__qualname__}"
        _find_class(name, home)
        params["task_type"] = name
        tasks = adapter_of(list[cls]).dump_python(  # type: ignore[valid-type]
            tasks, mode="json", by_alias=True, round_trip=True
        )
    try:
        is_mixed = holds_classes(tasks)
    except Unsendable as error:
        raise BadInput(error.message, error.fix) from None
    if is_mixed:
        fix = f"Pass JSON data, or models or dataclasses of one class. {_USE_WORLD}"
        raise BadInput("The tasks mix classes, or hold them inside lists and dicts.", fix)
    return params | {"tasks": tasks, "single": single}


def scenario_of(team: Any, home: str) -> Callable[..., World]:
    def world(
        task: str | None = None,
        tasks: list[Any] | None = None,
        task_type: str | None = None,
        single: bool = False,
    ) -> World:
        if tasks is not None and task_type is not None:
            tasks = list(map(adapter_of(_find_class(task_type, home)).validate_python, tasks))
        built: World = team.world(tasks[0]) if single and tasks else team.world(task, tasks=tasks)
        return built

    # A team that is a global of the user's file is found there again by `hubbub resume`.
    found = getattr(sys.modules.get(home), "__dict__", {})
    names = [name for name, value in found.items() if value is team and name[0] != "_"]
    world.__module__ = home
    world.__name__ = names[0] if names else type(team).__name__.lower()
    world.__qualname__ = f"{names[0]}.scenario" if names else f"<team {secrets.token_hex(4)}>"
    return scenario(world)


def _find_class(name: str, home: str) -> Any:
    module, _, qualname = name.partition(":")
    try:
        found: Any = sys.modules.get(module or home) or import_module(module or home)
        return reduce(getattr, qualname.split("."), found)
    except (ImportError, AttributeError):
        fix = f"Define it at the top of a file. {_USE_WORLD}"
        raise BadInput(f"The tasks' class {qualname} cannot be found by name.", fix) from None
