"""--help, in groups. Typer's own panels load a Markdown parser, and take too long."""

import inspect
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from typer import style
from typer.core import TyperCommand, TyperGroup

Rows = Mapping[str, list[tuple[str, str]]]


class Command(TyperCommand):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        arguments = [it for it in self.params if it.param_type_name == "argument"]
        usage = [_spelled(it) if it.required else f"[{_spelled(it)}]" for it in arguments]
        groups = defaultdict(list)
        for item in (*arguments, *(it for it in self.get_params(ctx) if it not in arguments)):
            if not getattr(item, "hidden", False):
                plain = "Arguments" if item in arguments else "Options"
                panel = getattr(item, "rich_help_panel", None) or plain
                groups[panel].append((_spelled(item), _meaning(item)))
        _write(formatter, [ctx.command_path, *usage, "[OPTIONS]"], self.help, groups)


class HelpGroup(TyperGroup):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        groups = defaultdict(list)
        for name, command in self.commands.items():
            first_line = inspect.cleandoc(command.help or "").partition("\n")[0]
            groups[getattr(command, "rich_help_panel", "")].append((name, first_line))
        groups["Options"] = [("COMMAND --help", "List its flags."), ("--version", "Print it.")]
        _write(formatter, [ctx.command_path, "COMMAND ..."], self.help, groups)


def _spelled(item: Any) -> str:
    value = item.metavar or item.name.upper()
    if item.param_type_name == "argument":
        return str(value)
    flags = ", ".join(sorted(item.opts, key=len) + item.secondary_opts)
    return flags if item.is_flag else f"{flags} {value}"


def _meaning(item: Any) -> str:
    plain = type(item.default) in (int, float, str) and item.default != "" and item.show_default
    note = "Needed." if item.required else f"Default: {item.default}." if plain else ""
    return f"{item.help or ''} {note}".strip()


def _write(formatter: Any, usage: list[str], about: str | None, groups: Rows) -> None:
    formatter.write(f"{style('Usage:', bold=True)} {' '.join(usage)}\n\n")
    formatter.write_text(inspect.cleandoc(about or ""))
    width = max(len(name) for rows in groups.values() for name, _ in rows)
    for heading, rows in groups.items():
        with formatter.section(style(heading, bold=True)):
            formatter.write_dl([(style(name.ljust(width), fg="cyan"), text) for name, text in rows])
