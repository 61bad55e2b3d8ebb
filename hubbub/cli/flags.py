"""From the flags that were typed to the keywords of `hubbub.run`."""

from collections.abc import Mapping
from typing import Any

from hubbub.settings.definition import FLAGS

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
