"""An experiment written down as TOML, YAML or JSON."""

from difflib import get_close_matches
from os import PathLike
from pathlib import Path
from typing import Any

from hubbub.errors import BadInput
from hubbub.files import read_data
from hubbub.settings.definition import Settings

_SUFFIXES = (".toml", ".yaml", ".yml", ".json", ".txt")
_KEYS: tuple[str, ...] = (
    "scenario",
    "params",
    "vary",
    "seeds",
    "ticks",
    "out",
    *Settings.model_fields,
)
_KEYS += ("baseline", "measures", "max_failed_share")


def is_experiment(scenario: object) -> bool:
    return isinstance(scenario, str | PathLike) and Path(scenario).suffix.lower() in _SUFFIXES


def read_experiment(path: Path) -> dict[str, Any]:
    """The keywords of `sweep`. Paths in the file are taken from the file's own folder."""
    data = read_data(path)
    if not isinstance(data, dict):
        raise BadInput(f"{path} does not hold names with their values.", "Begin with `scenario`.")
    found: dict[str, Any] = {}
    for key, value in data.items():
        name = key.strip().lower().replace("-", "_")
        if name not in _KEYS:
            near = get_close_matches(name, _KEYS, n=1)
            fix = f"Did you mean {near[0]!r}?" if near else "Put parameters under `params`."
            raise BadInput(f"{path} has the unknown key {key!r:.80}.", fix)
        if name in found:
            raise BadInput(f"{path} gives {name!r} twice.", "Keep one of them.")
        found[name] = value
    found = {name: value for name, value in found.items() if value is not None}
    for name, kind in (("scenario", str), ("out", str), ("reuse", str)):
        if not isinstance(found.get(name, ""), kind):
            raise BadInput(f"In {path}, {name} is not text.", "Put it in quotes.")
    for name in ("params", "vary"):
        if not isinstance(found.get(name, {}), dict):
            message = f"In {path}, {name} does not hold names with their values."
            raise BadInput(message, f"Give each a line of its own under {name}.")
    if "scenario" not in found:
        fix = "Add `scenario` above any table, with a bundled name or a file.py."
        raise BadInput(f"{path} names no scenario.", fix)
    for name in found.keys() & {"seeds", "ticks"}:
        if isinstance(text := found[name], str) and text.isdecimal() and len(text) < 20:
            found[name] = int(text)
    in_a_file = found["scenario"].endswith(".py") or ".py:" in found["scenario"]
    for name in found.keys() & {"out", "reuse", *["scenario"] * in_a_file}:
        found[name] = str(path.expanduser().parent / Path(found[name]).expanduser())
    return found
