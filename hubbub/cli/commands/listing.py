"""`hubbub list`."""

import json
from typing import Annotated, Any

import typer

from hubbub.cli import common

_WIDTH = 24


@common.command
def command(
    scenario: Annotated[
        str | None, typer.Argument(metavar="SCENARIO", help="Only this scenario, or this file's.")
    ] = None,
    *,
    output: common.Output,
) -> None:
    """List the bundled scenarios, or a file's, with their parameters."""
    from hubbub.runtime.loading.scenarios import find_scenarios

    found = [item.describe() for item in find_scenarios(scenario)]
    output.result({"scenarios": found}, lambda: _show(found, scenario, output))


def _show(found: list[dict[str, Any]], which: str | None, output: common.Output) -> None:
    for scenario in found:
        about = common.safe(scenario["description"].partition("\n\n")[0], line=True)
        output.say((scenario["name"], "bold"), f"  {about}")
        for key, parameter in scenario["parameters"].items():
            value = "(needed)" if parameter["required"] else _typed(parameter["default"])
            setting = common.safe(f"{key}={value}", line=True, limit=None if which else _WIDTH)
            meaning = common.safe(parameter["description"], line=True)
            kind = f"{' ' * bool(meaning)}[{parameter['type']}]" * bool(parameter["type"])
            output.say((f"  {setting:<{_WIDTH}}  ", "cyan"), meaning, (kind, "dim"))
        output.say()
    name = (which or "NAME") + ":NAME" * (which is not None and len(found) > 1)
    output.say("Play one with: ", (f"hubbub run {name} -p KEY=VALUE", "cyan"))


def _typed(value: Any) -> str:
    """As one would type it after -p."""
    if isinstance(value, list) and not any(isinstance(item, list | dict) for item in value):
        return ",".join(map(_typed, value))
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
