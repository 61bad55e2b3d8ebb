"""The driver's side of a tool call: approval, intent, result, and never twice in silence."""

import hashlib
import json
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from time import time
from typing import Any

import anyio
from msgspec import msgpack

from hubbub.actors.protocol import PerformTool, ToolAttempt, ToolOutcome, ToolUse
from hubbub.errors import BadInput, Pause
from hubbub.journal.events import Events, span_id
from hubbub.journal.reader import RunFolder
from hubbub.journal.ticks import expand
from hubbub.journal.writer import Journal
from hubbub.runtime.driver.recorder import Recorder
from hubbub.runtime.driver.shutdown import Shutdown
from hubbub.settings.definition import Settings

MAX_AT_ONCE = 256
# How often one command tries a write whose outcome is unknown, before it asks a person.
_TRIES = 3

_IF_IT_READS = 'If the tool only reads, mark it @tool(effect="read").'
_ASKS = {
    "destructive": "is destructive",
    "fork": "may repeat an effect of an earlier run",
    "unknown": "may or may not have happened",
}


class ToolCalls:
    def __init__(
        self, settings: Settings, recorder: Recorder, events: Events, shutdown: Shutdown
    ) -> None:
        self._settings, self._recorder = settings, recorder
        self._events, self._shutdown = events, shutdown
        self._reruns: dict[int, bool] = {}
        self._warned: set[str] = set()
        self._had_requests = bool(recorder.folder.approvals())
        self._slots = anyio.Semaphore(MAX_AT_ONCE, fast_acquire=True)

    async def use(self, use: ToolUse, perform: PerformTool) -> ToolOutcome:
        shown = {"tool": use.tool, "arguments": use.arguments}
        request = json.dumps(shown, ensure_ascii=False).encode()
        row = self._recorder.find(use.key, hashlib.sha256(request).digest(), lambda: shown)
        if row is not None and row["result"] is not None:
            return msgpack.decode(expand(row["result"]), type=ToolOutcome)
        call = _Call(self._recorder, use, request, 0 if row is None else row["attempts"])
        try:
            if use.effect == "read" and self._had_requests:  # It may have been marked since.
                self._withdraw(call, "unknown", "fork")
            outcome = None if use.effect == "read" or call.attempts else await self._refusal(call)
            tries = 0
            while outcome is None:
                outcome = await self._try(call, perform, tries := tries + 1)
            if not call.kept:
                await call.keep(outcome)
        finally:
            self._shutdown.waiting.pop(use.key, None)
        self._events.emit("tool_result", **call.where, fault=outcome.fault, message=outcome.message)
        self._events.emit(
            "trace_span",
            kind="tool",
            name=use.tool,
            id=span_id(*use.key[:3], f"{use.key.number}.{use.key.step}"),
            parent=use.span,
            **call.where,
            start=call.started,
            seconds=time() - call.started,
            status="error" if outcome.fault else "ok",
            fault=outcome.fault,
        )
        return outcome

    async def _refusal(self, call: "_Call") -> ToolOutcome | None:
        use, settings = call.use, self._settings
        why = None
        if use.effect == "destructive" and not settings.allow_destructive:
            why = "destructive"
        elif not settings.allow_fork_effects and self._is_rerun(use.key.episode):
            why = "fork"
        # Allowing all such calls does not undo a person's denial of this one.
        denied = "denied" in [self._decision(call, it) for it in ("destructive", "fork")]
        if why is not None and not (denied or settings.read_only_tools):
            denied = not await self._granted(call, why)
        self._withdraw(call, "destructive", "fork")
        if denied:
            return ToolOutcome(fault="denied", message=f"A person denied this call of {use.tool}.")
        if settings.read_only_tools:
            message = f"{use.tool} was not run: this run has read-only tools."
            if call.is_unmarked and use.tool not in self._warned:
                self._warned.add(use.tool)
                self._events.emit("log", level="warning", message=f"{message} {_IF_IT_READS}")
            return ToolOutcome(fault="denied", message=message, degraded=True)
        return None

    def _is_rerun(self, number: int) -> bool:
        """Whether an episode is a fork, or a new attempt at one that has had effects."""
        if number not in self._reruns:
            folder = self._recorder.folder
            episode = folder.episode(number)
            effects = folder.call_rows.any_write_before(episode.cell, episode.attempt)
            self._reruns[number] = bool(episode.plan.parent or effects)
        return self._reruns[number]

    async def _try(self, call: "_Call", perform: PerformTool, tries: int) -> ToolOutcome | None:
        """None means that the outcome is unknown."""
        use = call.use
        unknown = use.effect != "read" and call.attempts
        if unknown and (settled := await self._settle_unknown(call, perform, tries)):
            return settled
        async with self._slots:
            await self._shutdown.wait_if_stopping()
            self._shutdown.wait_on(use.key, f"the tool {use.tool}")
            with self._shutdown.flight():
                call.attempts += 1
                if use.effect != "read":
                    await call.keep(None)
                self._events.emit("tool_start", **call.where, attempt=call.attempts)
                outcome: ToolOutcome = await perform(
                    ToolAttempt(call.idempotency_key, lookup=False)
                )
                if outcome.fault == "unreachable":
                    call.attempts -= 1  # It was not made, so a resume need not ask a person.
                    if use.effect != "read":
                        await call.keep(None)
                    fix = f"Mend that, then: hubbub resume {self._recorder.journal.path}"
                    raise Pause(outcome.message, fix, "mcp_unreachable")
                if outcome.fault in ("timeout", "unknown") and use.effect != "read":
                    call.last_trouble = outcome.message
                    self._events.emit(
                        "error", **call.turn, code="outcome_unknown", message=outcome.message
                    )
                    return None
                if outcome.fault == "unknown":
                    outcome.fault = "error"
                await call.keep(outcome)
                return outcome

    async def _settle_unknown(
        self, call: "_Call", perform: PerformTool, tries: int
    ) -> ToolOutcome | None:
        """The outcome of a write that may have happened, or None if it is to be made again."""
        use = call.use
        safe = use.takes_key
        found: ToolOutcome | None = None
        if use.has_lookup:
            await self._shutdown.wait_if_stopping()
            with self._shutdown.flight():
                found = await perform(ToolAttempt(call.idempotency_key, lookup=True))
            safe |= found is not None and found.fault == "absent"
        if found is None or found.fault is not None:
            message = f"Whether {use.tool} took effect is unknown. It was not called again."
            found = ToolOutcome(fault="denied", message=message)
            if self._settings.read_only_tools:
                found.degraded = True
            elif safe and tries <= _TRIES:
                found = found if self._decision(call, "unknown") == "denied" else None
            elif await self._granted(call, "unknown"):
                found = None
        self._withdraw(call, "unknown")
        return found

    def _withdraw(self, call: "_Call", *whys: str) -> None:
        """A person who has not decided yet no longer needs to."""
        self._recorder.journal.approval_rows.withdraw(map(call.request_id, whys))

    def _decision(self, call: "_Call", why: str) -> str | None:
        return self._recorder.journal.approval_rows.status(call.request_id(why))

    async def _granted(self, call: "_Call", why: str) -> bool:
        """A person's decision. Until there is one, the run pauses."""
        if (status := self._decision(call, why)) in ("granted", "denied"):
            return status == "granted"
        use, journal, id_ = call.use, self._recorder.journal, call.request_id(why)
        journal.approval_rows.ask(id_, use.key, tool=use.tool, arguments=use.arguments, why=why)
        self._shutdown.wait_on(use.key, f"approval {id_}")
        await self._shutdown.park(
            Pause(
                f"A call of {use.tool} by {use.key.agent} {_ASKS[why]}, and needs a person. "
                f"{call.last_trouble}".rstrip(),
                f"Decide with `hubbub approve {journal.path}`, then resume."
                + f" {_IF_IT_READS}" * call.is_unmarked,
                "approval",
            )
        )


class _Call:
    def __init__(self, recorder: Recorder, use: ToolUse, request: bytes, attempts: int) -> None:
        self._recorder, self.use, self.request, self.attempts = recorder, use, request, attempts
        self.started, self.kept, self.last_trouble = time(), False, ""
        self.is_unmarked = use.effect == "unmarked"
        if self.is_unmarked:  # Format 1 took it for a read, and its episodes go on as they began.
            is_old = recorder.folder.episode(use.key.episode).plan.format == 1
            use.effect = "read" if is_old else "write"
        self.turn: dict[str, Any] = dict(zip(("episode", "tick", "agent"), use.key, strict=False))
        self.where = self.turn | {"tool": use.tool, "effect": use.effect}
        self.idempotency_key = self.name("idempotency")[:32]

    def name(self, *purpose: object) -> str:
        """Unique to this run and call, and the same after a resume."""
        identity = (self._recorder.folder.manifest.id, tuple(self.use.key), purpose)
        return hashlib.sha256(repr(identity).encode()).hexdigest()

    def request_id(self, why: str) -> str:
        """Every unknown outcome needs a decision of its own."""
        return self.name(why, self.attempts, self.request)[:12]

    async def keep(self, outcome: ToolOutcome | None) -> None:
        use = self.use
        self._recorder.keep(
            use.key,
            kind="tool",
            hash=hashlib.sha256(self.request).digest(),
            name=use.tool,
            purpose=use.effect,
            cause=use.cause,
            source="live",
            attempts=self.attempts,
            fault=outcome and outcome.fault,
            started=self.started,
            seconds=time() - self.started,
            request=self.request,
            result=None if outcome is None else msgpack.encode(outcome),
        )
        self.kept = outcome is not None
        await self._recorder.journal.durable()


def approve(
    folder: str | PathLike[str],
    *,
    grant: str | Iterable[str] | None = None,
    deny: str | Iterable[str] | None = None,
) -> list[dict[str, Any]]:
    """Grant or deny requests by id, and return those that are still pending.

    Granting a call whose outcome is unknown has it made again. Denying one tells the agent so.
    """
    decisions = [
        (id_, status)
        for ids, status in ((grant, "granted"), (deny, "denied"))
        for id_ in ([ids] if isinstance(ids, str) else ids or ())
    ]
    with Journal(Path(folder)) if decisions else RunFolder(folder) as journal:
        pending = {item["id"]: item for item in journal.approvals() if item["status"] == "pending"}
        for id_, _ in decisions:
            if pending.pop(id_, None) is None:
                raise BadInput(
                    f"{id_!r} is not a pending request, or is given twice.",
                    f"List them with: hubbub approve {folder}",
                    "unknown_request",
                )
        if isinstance(journal, Journal):
            journal.approval_rows.decide(decisions)
        return list(pending.values())
