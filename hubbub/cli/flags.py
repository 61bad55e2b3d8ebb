"""The flags of every command that runs something: one for each of the runtime's settings."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from hubbub.errors import BadInput

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}
_AMOUNT = r"(\d+(?:\.\d*)?|\.\d+) ?(ms|min|[smhdw]) ?"


def seconds(text: str) -> float:
    """Read 90, 90s, 5m, 2h, 7d or 1h30m. Raises ValueError, with the fix."""
    text = text.strip().lower()
    try:
        if re.fullmatch(f"({_AMOUNT})+", text):
            return sum(float(n) * _UNITS[unit] for n, unit in re.findall(_AMOUNT, text))
        return _number(text)
    except ValueError:
        raise ValueError("Give a time such as 90, 90s, 5m, 2h or 7d.") from None


def _number(text: str) -> float:
    try:
        if math.isfinite(number := float(text.strip().removeprefix("$"))):
            return number
    except ValueError:
        pass
    raise ValueError("Give a number, such as 2.5.")


def _price(text: str) -> list[float]:
    if "," not in text:
        raise ValueError("Give USD per million input and output tokens, as in NAME=3,15.")
    return [_number(part) for part in text.split(",")]


def _hosts(text: str) -> int | str:
    return int(text) if text.isdecimal() and len(text) < 9 else text


def pairs(flag: str, texts: Iterable[str], shape: str = "KEY=VALUE") -> dict[str, str]:
    """Split each at its first `=`. A name that is given twice keeps its last value."""
    found = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not equals or not name.strip():
            raise BadInput(f"{flag} cannot be {text!r:.80}.", f"Write {flag} {shape}.", "usage")
        found[name.strip()] = value
    return found


@dataclass(frozen=True)
class Flag:
    """`type` is what Typer reads, and `read` makes a setting of that; of each value, for a dict."""

    spelling: str
    metavar: str
    help: str
    type: Any = str
    read: Callable[[Any], Any] = lambda value: value

    def setting(self, given: Any) -> Any:
        if self.type is not dict:
            return self._read(given)
        named = pairs(self.spelling, given, self.metavar)
        return {name: self._read(value) for name, value in named.items()}

    def _read(self, value: Any) -> Any:
        try:
            return self.read(value)
        except ValueError as error:
            message = f"{self.spelling} cannot be {value!r:.80}."
            raise BadInput(message, str(error), "bad_setting") from None


def _names(texts: list[str]) -> list[str]:
    return [name.strip() for text in texts for name in text.split(",") if name.strip()]


def _time(spelling: str, help: str) -> Flag:
    return Flag(spelling, "TIME", help, str, seconds)


def _count(spelling: str, help: str) -> Flag:
    return Flag(spelling, "N", help, int)


def _switch(spelling: str, help: str) -> Flag:
    return Flag(spelling, "", help, bool)


PANELS: dict[str, dict[str, Flag]] = {
    "Models": {
        "model": Flag(
            "--model", "SPEC", "claude-..., anthropic:NAME, openai:NAME, human, offline or random."
        ),
        "models": Flag("--tier", "NAME=SPEC", "The model for fast, balanced or deep.", dict),
        "fallback_model": Flag("--fallback-model", "SPEC", "Answers when a model stays down."),
        "base_url": Flag("--base-url", "URL", "The model server, such as a local one."),
        "play": Flag("--play", "NAME", "Answer for this agent yourself.", list, _names),
        "env_file": Flag("--env-file", "FILE", "Read keys and settings here, not in .env."),
    },
    "Cost and limits": {
        "budget_usd": Flag("--budget-usd", "USD", "Pause rather than spend more.", str, _number),
        "prices": Flag("--price", "NAME=IN,OUT", "USD per million tokens.", dict, _price),
        "concurrency": _count("--concurrency", "Model calls in flight at once."),
        "requests_per_minute": _count("--rpm", "Requests a minute, for the whole run."),
        "tokens_per_minute": _count("--tpm", "Tokens a minute, for the whole run."),
        "batch_api": _switch("--batch-api", "Use Message Batches, at half price."),
        "reuse": Flag("--reuse", "DIR", "Answer identical requests from this run."),
        "reuse_max_age_s": _time("--reuse-max-age", "Reuse no older answers, such as 7d."),
        "deadline_s": _time("--deadline", "Pause after this long: 90s, 5m, 2h."),
    },
    "Answers": {
        "max_tokens": _count("--max-tokens", "The longest answer."),
        "context_tokens": _count("--context-tokens", "The largest context of an agent."),
        "max_repairs": _count("--max-repairs", "Times to ask again after a bad answer."),
        "temperature": Flag("--temperature", "X", "Passed to the model.", str, _number),
        "effort": Flag("--effort", "LEVEL", "Passed to the model."),
        "request_timeout_s": _time("--request-timeout", "The longest wait for one reply."),
        "retry_deadline_s": _time("--retry-deadline", "How long to retry a failing call."),
    },
    "Tools": {
        "max_tool_rounds": _count("--max-tool-rounds", "Rounds of tool use in one ask."),
        "allow_destructive": _switch("--allow-destructive", "Run destructive tools unasked."),
        "allow_fork_effects": _switch("--allow-fork-effects", "Let a fork's tools write unasked."),
        "read_only_tools": _switch("--read-only-tools", "Deny every tool that writes."),
    },
    "Engine": {
        "engine": Flag("--engine", "ray|inline", "Ray actors, or this process."),
        "hosts": Flag("--hosts", "N|each", "How many actors hold the agents.", str, _hosts),
        "address": Flag("--address", "ADDRESS", "Use this running Ray cluster."),
        "tick_deadline_s": _time("--tick-deadline", "Pause if a step is busy this long."),
        "max_mailbox": _count("--max-mailbox", "The most messages in a mailbox."),
        "max_message_bytes": _count("--max-message-bytes", "The largest message."),
    },
    "Monitoring": {
        "metrics_port": Flag("--metrics-port", "PORT", "Serve Prometheus metrics here.", int),
        "otlp_endpoint": Flag("--otlp-endpoint", "URL", "Send OpenTelemetry traces here."),
        "alerts": Flag("--alert", "NAME=VALUE", "Warn when a figure passes this.", dict, _number),
    },
}
FLAGS = {name: flag for panel in PANELS.values() for name, flag in panel.items()}

_BY_SETTING = {name.replace("_", "-"): flag.spelling[2:] for name, flag in FLAGS.items()}


def respell(word: str) -> str:
    """A setting's own name is a flag too: --requests-per-minute, --deadline-s, --budget_usd."""
    word = word.replace("_", "-")
    return _BY_SETTING.get(word, word)


def options_from(given: Mapping[str, Any]) -> dict[str, Any]:
    """Keywords for `hubbub.run`, from those flags that were given."""
    options = {}
    for name, flag in FLAGS.items():
        if given.get(f"no_{name}"):
            options[name] = False
        elif (value := given.get(name)) is not None and value is not False and value != []:
            options[name] = flag.setting(value)
    return options
