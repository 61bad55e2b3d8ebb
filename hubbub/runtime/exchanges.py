"""The driver's side of a model exchange: the record first, then limits, retries and the model."""

import hashlib
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from time import monotonic, time
from typing import TYPE_CHECKING, Any

import anyio
from msgspec import json

from hubbub.actors.backends import Backends
from hubbub.actors.failure import clean
from hubbub.actors.wire import Answer, Exchange, Perform
from hubbub.errors import BadInput, Pause
from hubbub.journal import requests
from hubbub.journal.events import Events, span_id
from hubbub.journal.ticks import expand, squeeze
from hubbub.models.protocol import Backend, BackendError, Reply
from hubbub.models.registry import check_spec, worst_case
from hubbub.runtime.batching import Batcher
from hubbub.runtime.breaker import Breaker, backoff_s
from hubbub.runtime.control import Control
from hubbub.runtime.limits import Ledger, Ticket
from hubbub.runtime.recorder import Recorder
from hubbub.runtime.reuse import Earlier
from hubbub.runtime.settings import CUSTOM, Config

if TYPE_CHECKING:
    from hubbub.models.human import Human

_PASSING = ("rate_limit", "overloaded", "server", "connection", "timeout")
_FIXES = {
    "auth": "Set the key (ANTHROPIC_API_KEY or OPENAI_API_KEY), then: hubbub resume {}",
    "credit": "Add credit, then: hubbub resume {}",
    "unknown_model": "Check the name, then: hubbub resume {} --model NAME",
}
_MAX_PARTS_REMEMBERED = 200_000

_decode_answer = json.Decoder(Answer).decode


@dataclass
class _Call:
    exchange: Exchange
    perform: Perform
    outline: bytes
    parts: dict[str, bytes]
    digest: bytes
    model: str
    started: float = field(default_factory=time)
    attempts: int = 0
    deadline: float = float("inf")
    """When the ask's own `timeout_s` runs out, counted from the first attempt."""
    first_failure: float | None = None


class Exchanges:
    def __init__(
        self, config: Config, recorder: Recorder, events: Events, control: Control
    ) -> None:
        self._config, self._settings = config, config.settings
        self._recorder, self._events, self._control = recorder, events, control
        self._slots = anyio.Semaphore(self._settings.concurrency, fast_acquire=True)
        deadline_s = self._settings.retry_deadline_s
        self._breakers: defaultdict[str, Breaker] = defaultdict(lambda: Breaker(deadline_s))
        self._local = Backends(config.access)
        self._stored: set[str] = set()
        self.replayed = 0
        self.earlier: Earlier | None = None
        if not recorder.replaying:
            self.ledger = Ledger(recorder.journal, self._settings)
            self._batcher = Batcher(recorder.journal, self.ledger, config, control, events)
            if self._settings.reuse:
                self.earlier = Earlier(self._settings.reuse, self._settings.reuse_max_age_s)

    async def close(self) -> None:
        if not self._recorder.replaying:
            await self._batcher.close()
        if self.earlier is not None:
            self.earlier.close()

    async def answer(self, exchange: Exchange, perform: Perform) -> Answer:
        key = exchange.key
        outline, parts = requests.outline(exchange.request)
        digest = hashlib.sha256(outline).digest()
        row = self._recorder.find(key, digest, lambda: requests.fill(outline, parts.get))
        if row is not None:
            answer = _decode_answer(expand(row["result"]))
            self.replayed += answer.reply is not None
            return answer
        call = _Call(exchange, perform, outline, parts, digest, exchange.model)
        if self.earlier is not None and (reused := self.earlier.find(exchange, digest)):
            return await self._keep(call, _decode_answer(reused), source="reused")
        try:
            if call.model == "human":
                return await self._ask_person(call)
            while (fresh := await self._attempt(call)) is None:
                pass
            return fresh
        finally:
            self._control.waiting.pop(key, None)

    async def _attempt(self, call: _Call) -> Answer | None:
        """One try at the model. None means that it is time for another."""
        exchange, fallback = call.exchange, self._settings.fallback_model
        breaker = self._breakers[call.model]
        if fallback and call.model != fallback and breaker.is_open and not breaker.is_ready:
            call.model, call.first_failure = fallback, None
            return None
        self._check(call.model)
        if not breaker.is_ready:
            self._control.wait_on(exchange.key, f"{call.model} to recover")
            await breaker.ready()
            return None
        if self._batcher.takes(call.model, exchange.key):
            began = monotonic()
            result, ticket = await self._batcher.send(exchange.key, call.model, exchange.request)
            call.attempts += 1
            if isinstance(result, Reply):
                breaker.succeeded(began)
                return await self._answered(call, result, ticket)
            self.ledger.settle(ticket, result.tokens)
            return await self._failed(call, result, began)
        self._control.wait_on(exchange.key, "a free slot under the limits")
        worst = worst_case(call.model, exchange.request)
        async with self._slots:
            if not breaker.is_ready:
                return None
            rates = await self.ledger.pace(worst)
            usd = await self.ledger.room_for(call.model, worst)
            await self._control.clear_to_fly()
            if not breaker.is_ready:
                return None
            ticket = self.ledger.reserve(exchange.key, call.model, usd)
            ticket.rates, probing, began = rates, breaker.begin(), monotonic()
            # The slot is held until the reply is durable, so a crash repeats no more than that.
            with self._control.flight():
                try:
                    result = await self._send(call)
                except BaseException:
                    self.ledger.settle(ticket, None)
                    raise
                finally:
                    if probing:
                        breaker.end_probe()
                if isinstance(result, Reply):
                    breaker.succeeded(began)
                    return await self._answered(call, result, ticket)
                self.ledger.settle(ticket, result.tokens)
                verdict = self._judge(call, result, began)
                if verdict is not None:
                    return await self._keep(call, verdict)
        await self._back_off(call)
        return None

    async def _send(self, call: _Call) -> Reply | BackendError:
        exchange = call.exchange
        if self._settings.budget_usd is not None:
            await self._recorder.journal.durable()
        if not call.attempts and exchange.timeout_s is not None:
            call.deadline = monotonic() + exchange.timeout_s
        call.attempts += 1
        timeout_s = max(0.001, min(self._settings.request_timeout_s, call.deadline - monotonic()))
        self._control.wait_on(exchange.key, call.model)
        if (backend := self._config.backends.get(call.model)) is not None:
            return await self._local.attempt(call.model, exchange.request, timeout_s, backend)
        result: Reply | BackendError = await call.perform((call.model, timeout_s))
        return result

    async def _answered(self, call: _Call, reply: Reply, ticket: Ticket) -> Answer:
        usd = self.ledger.settle(ticket, reply.tokens, answered=True)
        return await self._keep(
            call, Answer(reply, degraded=call.model != call.exchange.model), usd
        )

    async def _failed(self, call: _Call, error: BackendError, began: float) -> Answer | None:
        if (verdict := self._judge(call, error, began)) is not None:
            return await self._keep(call, verdict)
        await self._back_off(call)
        return None

    def _judge(self, call: _Call, error: BackendError, began: float) -> Answer | None:
        """The error that the agent is to see, or None to try again. Raises to pause the run."""
        key, fault, fallback = call.exchange.key, error.fault, self._settings.fallback_model
        message, folder = clean(error.message), self._recorder.folder.path
        where = {"episode": key.episode, "tick": key.tick, "agent": key.agent}
        self._events.emit("error", **where, code=fault, message=message, model=call.model)
        if fault in ("overflow", "bad_request"):
            self._breakers[call.model].succeeded(0)
            return Answer(fault=fault, message=message)
        if fault == "unsupported":
            raise BadInput(message, f"Change that, then: hubbub resume {folder}", fault)
        if fault in _PASSING:
            if monotonic() + (error.retry_after_s or 0) >= call.deadline - 0.005:
                message = f"No answer in {call.exchange.timeout_s:g} s."
                return Answer(fault="timeout", message=message)
            breaker = self._breakers[call.model]
            call.first_failure = call.first_failure or monotonic()
            is_down = breaker.failed(error, began)
            overdue = monotonic() - call.first_failure > self._settings.retry_deadline_s
            if (
                overdue
                and fault != "rate_limit"
                and breaker.last_success_began > call.first_failure
            ):
                # The model answers others, so the fault is this request's.
                return Answer(fault="failed", message=message)
            if not is_down:
                return None
        if fallback and call.model != fallback and fault not in ("auth", "unknown_model"):
            call.model, call.first_failure = fallback, None
            return None
        if fault in _PASSING:
            fix = f"When it is back: hubbub resume {folder}"
            raise Pause(f"{call.model} keeps failing: {message}", fix, "model_unavailable")
        raise Pause(f"{call.model}: {message}", _FIXES[fault].format(folder), fault)

    async def _back_off(self, call: _Call) -> None:
        breaker = self._breakers[call.model]
        if call.first_failure is not None and breaker.is_ready:
            self._control.wait_on(call.exchange.key, f"{call.model} to recover")
            await anyio.sleep(max(0, min(backoff_s(call.attempts), call.deadline - monotonic())))

    def _check(self, model: str) -> None:
        if not model.startswith(CUSTOM):
            check_spec(model)
        elif model not in self._config.backends:
            raise BadInput(
                f"This run used a backend of your own as {model.removeprefix(CUSTOM)!r}.",
                "Pass it to hubbub.resume again, or name another with --model.",
                "no_model",
            )

    @cached_property
    def _person(self) -> "Human":
        from hubbub.models.human import Human

        return Human()

    async def _ask_person(self, call: _Call) -> Answer:
        key = call.exchange.key
        self._control.wait_on(key, "a person")
        await self._control.clear_to_fly()
        person: Backend = self._person
        if self._person.available():
            result = await self._local.attempt("human", call.exchange.request, None, person)
            if isinstance(result, Reply):
                return await self._keep(call, Answer(result))
        fix = f"At a terminal: hubbub resume {self._recorder.folder.path}"
        await self._control.park(Pause(f"A person is to answer for {key.agent}.", fix, "person"))

    async def _keep(
        self, call: _Call, answer: Answer, usd: float = 0.0, source: str = "live"
    ) -> Answer:
        exchange, journal = call.exchange, self._recorder.journal
        if len(self._stored) > _MAX_PARTS_REMEMBERED:
            self._stored.clear()
        fresh = [
            (name, squeeze(body)) for name, body in call.parts.items() if name not in self._stored
        ]
        journal.write_many("INSERT OR IGNORE INTO parts VALUES (?, ?)", fresh)
        self._stored.update(call.parts)
        seconds, result = time() - call.started, _encoded(answer)
        self._recorder.keep(
            exchange.key,
            kind="model",
            hash=call.digest,
            name=call.model,
            source=source,
            purpose=exchange.purpose,
            form=exchange.form,
            seed=exchange.seed,
            attempts=call.attempts,
            fault=answer.fault,
            started=call.started,
            seconds=seconds,
            request=call.outline,
            result=result,
        )
        await journal.durable()
        self._tell_of(call, answer, usd, source, seconds)
        # The agent gets what a replay will get, whatever a user's backend put in its reply.
        return _decode_answer(result)

    def _tell_of(
        self, call: _Call, answer: Answer, usd: float, source: str, seconds: float
    ) -> None:
        key, reply = call.exchange.key, answer.reply or Reply()
        where: dict[str, Any] = {"episode": key.episode, "tick": key.tick, "agent": key.agent}
        if reply.thinking:
            self._events.emit("thinking", **where, text=clean(reply.thinking))
        self._events.emit(
            "trace_span",
            kind="model",
            name=call.model,
            id=span_id(*key[:3], f"{key.number}.{key.step}"),
            parent=call.exchange.span,
            **where,
            start=call.started,
            seconds=seconds,
            status="ok" if answer.reply else "error",
            purpose=call.exchange.purpose,
            source=source,
            attempts=call.attempts,
            stop=answer.fault or reply.stop,
            input_tokens=reply.tokens.input,
            output_tokens=reply.tokens.output,
            cache_read_tokens=reply.tokens.cache_read,
            cost_usd=usd,
        )


def _encoded(answer: Answer) -> bytes:
    try:
        return json.encode(answer)
    except UnicodeEncodeError:
        import json as standard

        from msgspec import to_builtins

        return clean(standard.dumps(to_builtins(answer), ensure_ascii=False)).encode()
