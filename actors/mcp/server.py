"""Says which MCP server an agent may use. Nothing is started until a model is asked."""

import os
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, get_args
from urllib.parse import urlsplit

from hubbub.errors import BadInput
from hubbub.models.spec import variables_in

Effect = Literal["read", "write", "destructive"]


@dataclass(frozen=True)
class McpServer:
    """What `mcp` returns. Agents that name equal ones share a connection on each host."""

    label: str
    words: tuple[str, ...] = field(repr=False)
    """A command with its arguments, or a URL alone."""
    settings: tuple[tuple[str, str], ...] = field(repr=False)
    """The command's environment, or the URL's headers."""
    cwd: str | None
    only: tuple[str, ...] | None
    effects: tuple[tuple[str, Effect], ...]
    prefix: str
    timeout_s: float
    max_result_bytes: int

    @property
    def is_remote(self) -> bool:
        return _is_url(self.words[0])

    @property
    def variables(self) -> list[str]:
        return variables_in(" ".join([*self.words, *(value for _, value in self.settings)]))


def mcp(
    command: str | os.PathLike[str],
    /,
    *arguments: str | os.PathLike[str],
    env: Mapping[str, str] | None = None,
    headers: Mapping[str, str] | None = None,
    cwd: str | os.PathLike[str] | None = None,
    only: Iterable[str] | None = None,
    effects: Mapping[str, Effect] | None = None,
    prefix: str = "",
    timeout_s: float = 60,
    max_result_bytes: int = 100_000,
) -> McpServer:
    """An MCP server's tools, for an agent's `tools`: a command with its arguments, or a URL.

    A tool is a read only if `effects` or the server's own annotation says so. `only` keeps the
    named tools, and `prefix` goes before each name. `${NAME}` in an argument, in `env` or in
    `headers` stands for that variable. A command is given none of your keys unless you name them.
    """
    if not all(isinstance(word, str | os.PathLike) for word in (command, *arguments)):
        fix = 'Give each word apart, as in mcp("python", "server.py").'
        raise BadInput("An MCP server's command is not made of text.", fix)
    words = [os.fspath(word) for word in (command, *arguments)]
    if is_url := _is_url(words[0]):
        if arguments or env or cwd:
            raise BadInput("An MCP server's URL takes no arguments, env or cwd.", "Use headers.")
    elif headers:
        raise BadInput("An MCP server that is a command takes no headers.", "Use env.")
    for name, effect in (effects or {}).items():
        if effect not in get_args(Effect):
            message = f"The effect of {name} cannot be {effect!r}."
            raise BadInput(message, "Use read, write or destructive.")
    if not timeout_s > 0 or not max_result_bytes > 0:
        raise BadInput("A tool's limits must be above 0.", "Raise timeout_s or max_result_bytes.")
    if is_url:
        label = urlsplit(words[0]).netloc.rpartition("@")[2]
    else:
        label = " ".join(os.path.basename(word) for word in words[:2])
        home = Path(sys._getframe(1).f_globals.get("__file__") or ".").parent
        words[1:] = words[1:] if cwd else [_found(word, home) for word in words[1:]]
    return McpServer(
        label,
        tuple(words),
        tuple(sorted((name, str(value)) for name, value in (headers or env or {}).items())),
        None if cwd is None else os.fspath(cwd),
        None if only is None else tuple(sorted([only] if isinstance(only, str) else only)),
        tuple(sorted((effects or {}).items())),
        prefix,
        timeout_s,
        max_result_bytes,
    )


def _is_url(word: str) -> bool:
    return word.startswith(("http://", "https://"))


def _found(word: str, home: Path) -> str:
    """A server's script beside the scenario is found from any working folder."""
    is_script = word.endswith((".py", ".js", ".mjs", ".ts", ".sh")) and not os.path.exists(word)
    return str((home / word).resolve()) if is_script and (home / word).is_file() else word
