"""`doctor`: spends a few tokens to find out what a model can do, and what to change."""

import tempfile
import textwrap
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

from pydantic import BaseModel, Field

from hubbub.actors.agent import Agent
from hubbub.actors.arbiter import Arbiter
from hubbub.actors.tool import tool
from hubbub.actors.turn import Turn
from hubbub.actors.world import World, scenario
from hubbub.errors import BadInput, ModelError
from hubbub.journal.reader import RunFolder
from hubbub.models.prices import Prices
from hubbub.models.spec import FREE_SPECS, model_of
from hubbub.runtime.commands.runs import run
from hubbub.runtime.result import Figures, Result
from hubbub.runtime.settings import configure
from hubbub.settings.options import Options

_SHELF = "K7"
# After one of these, the other trials could only fail in the same way.
_FATAL = ("auth", "budget", "credit", "model_unavailable", "unknown_model")
_FIXES = {
    "auth": "Set the key in the environment or in .env, and check its account.",
    "budget": "Raise --budget-usd.",
    "credit": "Add credit to the account.",
    "model_unavailable": "Check that the server is running, and its address.",
    "unknown_model": "Check the model's name, and the server's address.",
    "bad_usage": "The server's token counts cannot be trusted. Check its address.",
    "cut_off": "The model needs more room. Raise --max-tokens.",
    "text": "Mend what the server names.",
    "schema": "Use a server that enforces JSON schemas, or a larger model.",
    "tool": "Use a model that can call tools, and start its server with a parser for them: "
    "--enable-auto-tool-choice and --tool-call-parser for vLLM, --jinja for llama.cpp.",
}


@dataclass(frozen=True)
class Diagnosis:
    """Each of `checks` has `name`, `status` (ok, failed or skipped), `detail` and `fix`."""

    model: str
    ok: bool
    checks: list[Figures]
    notes: list[str]
    calls: int
    cost_usd: float | None


class Count(BaseModel):
    animal: str
    legs: int = Field(description="How many legs it has.")


@tool(effect="read")
def find_shelf(title: str) -> str:
    """Find the shelf that a book is on."""
    return _SHELF


def _brief(answer: object) -> str:
    return textwrap.shorten(str(answer), 60, placeholder=" ...")


async def _text(turn: Turn[Any, Any]) -> str:
    return f"It said: {_brief(await turn.ask('Greet me in three words.'))}"


async def _schema(turn: Turn[Any, Any]) -> str:
    return f"It gave: {_brief(await turn.ask('How many legs has a cat?', Count))}"


async def _tool(turn: Turn[Any, Any]) -> str:
    prompt = "Call find_shelf to find the shelf of the book Emma, and then tell me the shelf."
    return f"It said: {_brief(await turn.ask(prompt))}"


_TRIALS: dict[str, Callable[[Turn[Any, Any]], Awaitable[str]]] = {
    "text": _text,
    "schema": _schema,
    "tool": _tool,
}


class _Patient(Agent):
    def __init__(self, trial: str) -> None:
        self.trial, self.tools = trial, [find_shelf] * (trial == "tool")
        self.found = {"code": "internal", "detail": "The step failed."}

    async def step(self, turn: Turn[Any, Any]) -> None:
        try:
            self.found = {"code": "", "detail": await _TRIALS[self.trial](turn)}
        except ModelError as error:
            self.found = {"code": error.code, "detail": error.message}

    def outcome(self) -> dict[str, str]:
        return self.found


@scenario
def examination(trial: str) -> World:
    return World(Arbiter(), {"patient": _Patient(trial)}, ticks=1)


def doctor(**options: Unpack[Options]) -> Diagnosis:
    """Try a text, a schema and a tool on the run's model, each as a run of its own."""
    settings = configure(options).settings
    if settings.model is None or settings.model in FREE_SPECS:
        raise BadInput("There is no model to try.", "Pass --model, such as claude-haiku-5-5.")
    model = model_of(settings.model)
    checks: list[Figures] = []
    notes: list[str] = []
    calls, cost_usd, is_hopeless = 0, 0.0, False
    own: dict[str, Any] = {"retry_deadline_s": 5, **options, "engine": "inline", "batch_api": False}
    for name in _TRIALS:
        if is_hopeless:
            checks.append(Figures(name=name, status="skipped", detail="", fix=""))
            continue
        if settings.budget_usd is not None:
            own["budget_usd"] = max(0.0, settings.budget_usd - cost_usd)
        with tempfile.TemporaryDirectory(prefix="hubbub-doctor-") as scratch:
            try:
                result = run(examination, {"trial": name}, out=Path(scratch, "run"), **own)
            except BadInput as error:
                fix = "" if "hubbub resume" in error.fix else error.fix
                checks.append(Figures(name=name, status="failed", detail=error.message, fix=fix))
                is_hopeless = name == "text"
                continue
            with RunFolder(result.path) as folder:
                made = list(folder.calls())
        calls += result.usage["calls"]
        cost_usd += result.usage["cost_usd"] + result.usage["unconfirmed_usd"]
        code, detail = _finding(name, result, made)
        fix = _FIXES.get(code, _FIXES[name]) if code else ""
        checks.append(Figures(name=name, status="failed" if code else "ok", detail=detail, fix=fix))
        notes += _notes(result, made, settings.max_tokens)
        is_hopeless = code in _FATAL
    is_priced = Prices(settings.prices).known(settings.model)
    if not is_priced:
        notes.append(
            "It has no known price, so --budget-usd is refused. "
            f"Give one with --price {model.name or model.served_as}=INPUT,OUTPUT."
        )
    is_ollama = model.family == "ollama" or ":11434" in (model.base_url or settings.base_url or "")
    if is_ollama and model.context_window is None:
        notes.append(
            "Ollama drops what does not fit its window, and reports no error. Add the window that "
            f"`ollama ps` shows to the model, as in '{model.identity};context_window=4096'."
        )
    ok = all(check["status"] == "ok" for check in checks)
    spent = round(cost_usd, 10) if is_priced else None
    return Diagnosis(model.label, ok, checks, list(dict.fromkeys(notes)), calls, spent)


def _finding(name: str, result: Result, made: list[dict[str, Any]]) -> tuple[str, str]:
    """An error's code, or none, and what was seen."""
    if result.error is not None:
        return result.error["code"], result.error["message"]
    found = result.outcome["patient"]
    if found["code"] or name != "tool":
        return found["code"], found["detail"]
    if not any(call["kind"] == "tool" for call in made):
        return "no_call", f"It did not call the tool. {found['detail']}"
    return "", f"It called the tool. {found['detail']}"


def _notes(result: Result, made: list[dict[str, Any]], max_tokens: int) -> Iterator[str]:
    replies = [reply for call in made if (reply := (call["result"] or {}).get("reply"))]
    if any(reply["stop"] == "max_tokens" for reply in replies):
        yield f"A reply passed {max_tokens:,} tokens and was paid for twice. Raise --max-tokens."
    elif result.validity["repaired"] or result.validity["interpreted"]:
        yield "An answer had to be repaired or interpreted, so the server does not enforce schemas."
    if any(reply["miscount"] for reply in replies):
        yield "The server does not count tokens, so each call is charged its worst case."
    if result.validity["degraded"]:
        yield "The fallback model answered in its place."
