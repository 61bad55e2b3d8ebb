"""The Agent SDK's CLI processes: how each is isolated, and how many are kept."""

import asyncio
import os
import secrets
import shutil
import tempfile
from collections import deque
from collections.abc import AsyncIterator, Hashable, Mapping
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import psutil
from claude_agent_sdk import ClaudeAgentOptions, ClaudeSDKClient, Message

_SWITCHES = {
    "CLAUDE_CODE_ENTRYPOINT": "sdk-py",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
    "CLAUDE_CODE_DISABLE_ENVIRONMENT_INFO": "1",
    "CLAUDE_CODE_DISABLE_CURRENT_DATE": "1",
    "CLAUDE_CODE_ATTRIBUTION_HEADER": "0",
    "CLAUDE_CODE_TOTAL_TOKENS_REMINDER": "off",
    "CLAUDE_CODE_SIMPLE": "0",
    "CLAUDE_CODE_MAX_RETRIES": "0",
    "CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK": "1",
    "DISABLE_COMPACT": "1",
    "DISABLE_PROMPT_CACHING": "0",
}
_INHERITED = {"PATH", "LANG", "LC_ALL", "TZ", "LD_LIBRARY_PATH", "SHELL", "SYSTEMROOT", "COMSPEC"}


class Cli:
    """One CLI process, with a home of its own and a ticket for the proxy in place of a key."""

    def __init__(self, key: Hashable) -> None:
        self.key = key
        self.ticket = f"hubbub-{secrets.token_hex(16)}"
        self.load = 0  # roughly the tokens of history that the process has piled up
        self.reusable = False
        self.stderr: deque[str] = deque(maxlen=5)
        self._client: ClaudeSDKClient | None = None
        self._connecting: asyncio.Task[None] | None = None
        self._home: str | None = None

    @property
    def started(self) -> bool:
        return self._client is not None

    @property
    def alive(self) -> bool:
        return self._process is not None and self._process.returncode is None

    @property
    def _process(self) -> Any:
        # The SDK has no public way to end its process at once: closing waits five seconds.
        return getattr(getattr(self._client, "_transport", None), "_process", None)

    async def start(self, gate_url: str, system: str, options: Mapping[str, Any]) -> None:
        home = self._home = tempfile.mkdtemp(prefix="hubbub-cli-")
        # As an argument, the prompt would show in `ps` and be limited in length.
        prompt_file = Path(home, "system.txt")
        prompt_file.write_text(system, encoding="utf-8", errors="replace", newline="")
        # The SDK can override an inherited variable but not remove it.
        env = {name: "" for name in os.environ if name.upper() not in _INHERITED}
        env |= dict.fromkeys(("HOME", "USERPROFILE", "TMPDIR", "TEMP", "TMP"), home) | _SWITCHES
        env |= {"CLAUDE_CONFIG_DIR": f"{home}/config", "XDG_CACHE_HOME": f"{home}/cache"}
        env |= options.get("env", {})
        env |= {"ANTHROPIC_BASE_URL": gate_url, "ANTHROPIC_API_KEY": self.ticket}
        env["NO_PROXY"] = env["no_proxy"] = f"127.0.0.1,{env.get('NO_PROXY', '')}"
        isolated: dict[str, Any] = {
            "system_prompt": {"type": "file", "path": str(prompt_file)},
            "tools": [],
            "setting_sources": [],
            "skills": [],
            "strict_mcp_config": True,
            "permission_mode": "default" if options.get("can_use_tool") else "dontAsk",
            "thinking": {"type": "disabled"},
            "cwd": home,
            "max_buffer_size": 64 << 20,
            "stderr": self.stderr.append,
        }
        extra_args = {"no-session-persistence": None, **options.get("extra_args", {})}
        fixed: dict[str, Any] = {"env": env, "extra_args": extra_args, "verbatim_prompts": True}
        self._client = ClaudeSDKClient(ClaudeAgentOptions(**(isolated | dict(options) | fixed)))
        self._connecting = asyncio.create_task(self._client.connect())
        await asyncio.shield(self._connecting)

    async def ask(self, prompt: str) -> list[Message]:
        """Send a prompt and return every message up to its result."""
        assert self._client is not None
        await self._client.query(prompt)
        return [message async for message in self._client.receive_response()]

    async def end(self) -> None:
        """Kill the process and whatever it started, and remove its home."""
        while self._connecting and not self._connecting.done() and self._process is None:
            await asyncio.wait([self._connecting], timeout=0.01)
        if self.alive:
            with suppress(psutil.Error):
                process = psutil.Process(self._process.pid)
                for member in [process, *process.children(recursive=True)]:
                    with suppress(psutil.Error):
                        member.kill()
        if self._client and self._connecting:
            await asyncio.gather(self._connecting, return_exceptions=True)
            await asyncio.gather(self._client.disconnect(), return_exceptions=True)
        if self._home:
            shutil.rmtree(self._home, ignore_errors=True)


class CliPool:
    """At most `size` processes. An idle one serves its own key again, or makes way for another."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._slots = asyncio.Semaphore(size)
        self._idle: list[Cli] = []  # longest idle first
        self._busy: set[Cli] = set()
        self._ending: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def lend(self, key: Hashable, most_load: int) -> AsyncIterator[Cli]:
        """Lend a process, perhaps not started yet. It is ended unless marked `reusable`."""
        async with self._slots:
            cli = next((idle for idle in self._idle if idle.key == key), None)
            if cli:
                self._idle.remove(cli)
                if not cli.alive or cli.load > most_load:
                    self._end(cli)
                    cli = None
            if cli is None:
                cli = Cli(key)
                if len(self._idle) + len(self._busy) >= self._size:
                    self._end(self._idle.pop(0))
            cli.reusable = False
            self._busy.add(cli)
            try:
                if self._ending and not cli.started:
                    await asyncio.wait(self._ending)
                yield cli
            finally:
                if cli in self._busy:
                    self._busy.remove(cli)
                    if cli.reusable:
                        self._idle.append(cli)
                    else:
                        self._end(cli)

    def _end(self, cli: Cli) -> None:
        # A task of its own, so that a cancelled ask neither waits for it nor interrupts it.
        task = asyncio.create_task(cli.end())
        self._ending.add(task)
        task.add_done_callback(self._ending.discard)

    async def aclose(self) -> None:
        for cli in (*self._idle, *self._busy):
            self._end(cli)
        self._idle.clear()
        self._busy.clear()
        if self._ending:
            await asyncio.wait(self._ending)
