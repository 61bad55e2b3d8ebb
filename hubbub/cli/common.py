"""What commands are made of. A module offers a function named `command`, listed in main.py:

    @common.command
    def command(
        scenario: common.Scenario,
        seeds: Annotated[int, typer.Option(metavar="N", help="How many seeds.")] = 1,
        out: common.Out = None,
        *,
        params: common.Params,    # adds -p and --params
        options: common.Options,  # adds every run flag, and holds those that were given
        output: common.Output,    # adds --json
    ) -> int:
        '''Say in one line what it does.'''
        from hubbub.experiments import sweep  # Heavy imports wait, so that --help is quick.

        with common.ProgressLine(output) as progress:
            result = sweep(scenario, params, seeds=seeds, out=out, on_event=progress, **options)
        return report(result, output)

    def report(result: Any, output: common.Output) -> int:
        document = result.to_dict()
        output.result(document, lambda: output.say(("Done: ", "bold"), str(result.path)))
        if result.error:
            output.explain(result.error, paused=result.status == "paused")
        return common.exit_code(document)

Take only those of `params`, `options` and `output` that you need. `hubbub resume` hands a batch's
result to the `report(result, output)` of the module that is named after its kind (sweep, docs).

For bad input raise `BadInput`: main.py prints it, as JSON too, and exits with 2. It also deals with
Ctrl-C and closed pipes. Returning None is exit 0.

Print lines with `output.say`, which makes them safe, and tables with `output.console.print`, with
`safe()` around whatever a user or a model wrote. Neither reads Rich markup: for styles use
`(text, style)` pairs or `rich.text.Text`, and give a Panel's title as a `Text`. For raw data, write
to `output.stdout`.
"""

import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Annotated, Any

import typer

from hubbub.cli.flags import options_from
from hubbub.cli.rendering.output import Output, counted, exit_code, money, safe
from hubbub.cli.rendering.progress import ProgressLine
from hubbub.errors import BadInput
from hubbub.settings.definition import FLAGS
from hubbub.settings.flags import pairs, seconds

__all__ = [
    "Command",
    "Episode",
    "Folder",
    "Options",
    "Out",
    "Output",
    "Params",
    "ProgressLine",
    "Scenario",
    "Seed",
    "Ticks",
    "command",
    "counted",
    "exit_code",
    "money",
    "pairs",
    "safe",
    "seconds",
]

Command = Callable[..., int | None]
Params = dict[str, Any]
Options = dict[str, Any]

SCENARIO_HELP = "A bundled name, file.py, file.py:function or module:function."
Scenario = Annotated[str, typer.Argument(metavar="SCENARIO", help=SCENARIO_HELP)]
Folder = Annotated[str, typer.Argument(metavar="DIR", help="A run's folder.")]
Out = Annotated[
    str | None, typer.Option("--out", metavar="DIR", help="The folder, by default under runs/.")
]
Seed = Annotated[int, typer.Option("--seed", metavar="N", help="Fixes every random choice.")]
Ticks = Annotated[
    int | None, typer.Option("--ticks", metavar="N", help="End after this many ticks.")
]
Episode = Annotated[
    str | None, typer.Option("--episode", metavar="ID", help="One episode of a batch.")
]


def command(function: Command) -> Command:
    """Give a function the shared flags that its `params`, `options` and `output` stand for."""
    signature = inspect.signature(function, eval_str=True)
    wanted = {"params", "options", "output"} & signature.parameters.keys()
    own = [item for item in signature.parameters.values() if item.name not in wanted]
    taken = {item.name for item in own}
    shared = [item for item in _shared(wanted) if item.name not in taken]

    @functools.wraps(function)
    def wrapper(**given: Any) -> int | None:
        flags = {item.name: given.pop(item.name) for item in shared}
        if "output" in wanted:
            given["output"] = flags["shared_context"].obj
        if "params" in wanted:
            given["params"] = _params(flags["params_file"], flags["param"] or [], flags["encoding"])
        if "options" in wanted:
            given["options"] = options_from(flags)
        try:
            return function(**given)
        except BadInput as error:  # The runtime knows a setting by its keyword, not by its flag.
            name, _, rest = error.message.partition(" ")
            if error.code == "bad_setting" and name in given.get("options", ()):
                raise BadInput(f"{FLAGS[name].spelling} {rest}", error.fix, error.code) from None
            raise

    parameters = [item.replace(kind=item.KEYWORD_ONLY) for item in own] + shared
    vars(wrapper)["__signature__"] = signature.replace(parameters=parameters)
    wrapper.__annotations__ = {item.name: item.annotation for item in parameters}
    del wrapper.__wrapped__
    return wrapper


def _shared(wanted: set[str]) -> Iterator[inspect.Parameter]:
    def option(name: str, kind: Any, *spellings: str, **details: Any) -> inspect.Parameter:
        hint = {bool: bool, list: list[str] | None, dict: list[str] | None}.get(kind, kind | None)
        default = typer.Option(False if kind is bool else None, *spellings, **details)
        return inspect.Parameter(name, keyword, default=default, annotation=hint)

    keyword = inspect.Parameter.KEYWORD_ONLY
    yield inspect.Parameter("shared_context", keyword, annotation=typer.Context)
    if "params" in wanted:
        about = "Set one of the scenario's parameters."
        yield option("param", list, "--param", "-p", metavar="KEY=VALUE", help=about)
        about = "Read parameters from JSON, TOML or YAML."
        yield option("params_file", str, "--params", metavar="FILE", help=about)
        about = "That file's encoding, if it is not Unicode."
        yield option("encoding", str, "--encoding", metavar="NAME", help=about)
    yield option("as_json", bool, "--json", help="Print only one JSON document.")
    for name, flag in FLAGS.items() if "options" in wanted else ():
        details = {"metavar": flag.metavar, "help": flag.help, "rich_help_panel": flag.panel}
        yield option(name, flag.type, flag.spelling, **details)
        if flag.type is bool:
            yield option(f"no_{name}", bool, f"--no-{flag.spelling[2:]}", hidden=True)


def _params(file: str | None, typed: list[str], encoding: str | None) -> Params:
    """What is typed overrides the file."""
    data: Any = {}
    if file is not None:
        from hubbub.files import read_data

        if not isinstance(data := read_data(file, encoding=encoding), dict):
            raise BadInput(
                f"{file} does not hold names with their values.",
                'Write it like {"agents": 5}, agents = 5 or agents: 5.',
                "bad_parameter",
            )
    return {**data, **pairs("-p", typed)}


def front_page(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
    as_json: Annotated[bool, typer.Option("--json", hidden=True)] = False,
) -> None:
    """Multi-agent simulation on Ray: repeatable, resumable and capped in cost.

    Begin with `hubbub run town`, which needs no key.
    """
    if version:
        import hubbub

        number = getattr(hubbub, "__version__")  # noqa: B009
        context.obj.result({"version": number}, lambda: print(f"hubbub {number}"))
        raise typer.Exit
    if context.invoked_subcommand is None:
        raise BadInput("No command was given.", "See: hubbub --help", "usage")
