"""Gets a model's answer to one exchange: within the limits, and through whatever fails."""

import re
from collections import defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial
from math import inf

import anyio
import msgspec

from hubbub.actors.failure import clean
from hubbub.actors.hosting.backends import Backends
from hubbub.actors.protocol import Answer, Exchange, ModelAttempt, PerformModel
from hubbub.clock import awake_s
from hubbub.errors import BadInput, Pause
from hubbub.journal.events import Events
from hubbub.journal.writer import Journal
from hubbub.masking import mask_text
from hubbub.models.bounds import OUT_OF_INPUT, api_bound, max_turns
from hubbub.models.protocol import BackendError, Reply, Tokens
from hubbub.models.registry import worst_case
from hubbub.runtime.driver.batches import Batcher
from hubbub.runtime.driver.breaker import Breaker, backoff_s
from hubbub.runtime.driver.budget import Ledger, Ticket
from hubbub.runtime.driver.rejections import Rejections, probe_for
from hubbub.runtime.driver.shutdown import Shutdown
from hubbub.runtime.pacing.causes import FOR_BUDGET, TO_RECOVER
from hubbub.runtime.pacing.pace import Need
from hubbub.runtime.pacing.rates import Rates
from hubbub.runtime.pacing.slots import Slot, Slots
from hubbub.runtime.settings import CUSTOM, Config

_BUSY = ("rate_limit", "overloaded")
_PASSING = (*_BUSY, "server", "connection", "timeout")
_FIXES = {
    "auth": "Check the key and its account, then: hubbub resume {}",
    "credit": "Add credit, then: hubbub resume {}",
    "unknown_model": "Check the name and the base URL, then: hubbub resume {} --model NAME",
    "model_refuses": "No agent has been blamed. Mend what the server names, then: hubbub resume {}",
}
# Anthropic gives this no code. The words only name a pause that is already certain.
_NO_CREDIT = re.compile(r"credit balance|usage limits", re.IGNORECASE)
# A request is to blame only if the model has answered others between this many of its failures.
_ALIBIS = 3


@dataclass
class Call:
    """`keep` records an answer, with what it cost, and returns it as the agent is to get it."""

    exchange: Exchange
    perform: PerformModel
    digest: bytes
    keep: Callable[[Answer, float | None], Awaitable[Answer]]
    model: str
    attempts: int = 0
    deadline: float = inf
    """When the ask's own `timeout_s` runs out, counted from the first attempt."""
    latency_s: float = 0.0
    """How long the last attempt took."""
    max_input: int | None = None
    """What the budget holds the Agent SDK's loop to, if that is less than it may want."""
    not_before: float = 0.0
    first_failure: float = inf
    last_failure: float = inf
    alibis: int = 0
    rejection: str | None = None
    """The server's words, while it is not known who is to blame."""
    is_suspect: bool = False
    """The model has served others since it rejected this request, so once more settles it."""
    is_too_long: bool = False
    is_probe: bool = False
    is_degraded: bool = False


class Attempts:
    def __init__(
        self, config: Config, journal: Journal, events: Events, shutdown: Shutdown
    ) -> None:
        self._config, self._journal, self._events, self._shutdown = (
            config,
            journal,
            events,
            shutdown,
        )
        settings = self._settings = config.settings
        if settings.fallback_model in ("offline", "human"):
            message = f"The fallback model cannot be {settings.fallback_model}."
            raise BadInput(message, "Name another model, or random.", "bad_setting")
        self.ledger = Ledger(journal, settings, events)
        self.slots = Slots(settings, Rates(journal, settings))
        self._batcher = Batcher(journal, self.ledger, config, shutdown, events)
        self._models, self._warned = self.ledger.models, set[str]()
        self._rejections = Rejections(self.ledger.has_answered)
        self._local = Backends(config.access)
        self._breakers: defaultdict[str, Breaker] = defaultdict(
            lambda: Breaker(settings.retry_deadline_s)
        )

    async def close(self) -> None:
        await self._batcher.close()

    async def answer(self, call: Call) -> Answer:
        """A reply, or the error that the agent is to see. Raises to stop the run."""
        with self._rejections.watching(call.model):
            return await self._until_answered(call)

    async def _until_answered(self, call: Call) -> Answer:
        key = call.exchange.key
        while (now := awake_s()) < call.deadline:
            breaker, answer = self._breakers[call.model], None
            if call.rejection is not None:
                await self._weigh(call, call.rejection)
            elif self._batcher.has(key):
                answer = await self._in_batch(call)
            elif breaker.is_open and not breaker.is_ready and self._degrade(call):
                pass
            elif now < call.not_before:
                self._shutdown.wait_on(key, f"{call.model} {TO_RECOVER}")
                await anyio.sleep(min(call.not_before, call.deadline) - now)
            elif not breaker.is_ready:
                self._shutdown.wait_on(key, f"{call.model} {TO_RECOVER}")
                await breaker.change(call.deadline)
            else:
                self._check(call.model)
                await self.ledger.load_price(call.model)
                in_haste = call.is_probe or call.is_suspect
                batched = not in_haste and self._batcher.takes(call.model, call.exchange.request)
                answer = await (self._in_batch(call) if batched else self._directly(call))
            if answer is not None:
                return answer
        return await call.keep(_timed_out(call), 0.0)

    async def _weigh(self, call: Call, words: str) -> None:
        """Have a rejected request tried once more if its model serves others. Otherwise pause."""

        async def forget(answer: Answer, usd: float | None) -> Answer:
            return answer

        async def probe() -> bool:
            request = probe_for(call.exchange.request, self._settings.max_tokens)
            exchange = msgspec.structs.replace(call.exchange, request=request, timeout_s=None)
            asked = Call(exchange, call.perform, b"", forget, call.model, is_probe=True)
            return (await self._until_answered(asked)).reply is not None

        self._shutdown.wait_on(call.exchange.key, call.model)
        call.is_suspect = await self._rejections.serves_others(
            call.model, call.exchange, probe, at_once=call.is_too_long
        )
        call.rejection = None
        if not call.is_suspect:
            self._give_up(call, "credit" if _NO_CREDIT.search(words) else "model_refuses", words)

    def _is_new(self, model: str) -> bool:
        return model not in self._config.backends and not self.ledger.has_answered(model)

    def _give_up(self, call: Call, code: str, message: str) -> None:
        """Pause for what only a person can mend, unless the fallback model can take over."""
        if not (code == "credit" and self._degrade(call)):
            raise Pause(f"{call.model}: {message}", _FIXES[code].format(self._journal.path), code)

    async def _in_batch(self, call: Call) -> Answer | None:
        exchange, began = call.exchange, awake_s()
        sent = await self._batcher.send(exchange.key, call.model, exchange.request, call.digest)
        if sent is None:
            return None
        result, ticket = sent
        call.attempts, call.model = call.attempts + 1, ticket.model
        if (fallback := self._settings.fallback_model) and call.model != exchange.model:
            call.is_degraded = call.model == self._models.label(fallback)
        if isinstance(result, Reply) and result.miscount:
            result = replace(result, tokens=api_bound(exchange.request))
        return await self._conclude(call, result, ticket, began)

    async def _directly(self, call: Call) -> Answer | None:
        """One try, unless the breaker holds it back while it waits for room."""
        exchange, breaker = call.exchange, self._breakers[call.model]
        tell = partial(self._shutdown.wait_on, exchange.key)
        model = self._models[call.model]
        worst = worst_case(model, exchange.request)
        timeout_s = min(self._settings.request_timeout_s, exchange.timeout_s or inf)
        need = Need(max_turns(exchange.request), worst, timeout_s)
        is_own = call.model in self._config.backends
        least = None
        if exchange.request.sdk_options and model.family == "claude":
            least = replace(worst, input=min(worst.input, api_bound(exchange.request).input))
        # The slot is held until the reply is durable, so a crash repeats no more than that.
        async with self.slots.hold(call.model, exchange, need, tell, is_own=is_own) as slot:
            tell(FOR_BUDGET)
            usd = await self.ledger.room_for(call.model, worst, least=least)
            await self._shutdown.wait_if_stopping()
            if not breaker.is_ready or awake_s() >= call.deadline:
                return None
            ticket = self.ledger.reserve(exchange.key, call.model, usd)
            ticket.worst_input = worst.input
            call.max_input = self.ledger.input_for(call.model, worst, usd) if least else None
            probing, began = breaker.begin(), awake_s()
            with self._shutdown.flight():
                try:
                    result = await self._send(call, ticket, slot)
                finally:
                    if probing:
                        breaker.end_probe()
                slot.end(result)
                return await self._conclude(call, result, ticket, began)

    async def _send(self, call: Call, ticket: Ticket, slot: Slot) -> Reply | BackendError:
        exchange = call.exchange
        used: Tokens | None = Tokens()
        try:
            self._shutdown.wait_on(exchange.key, call.model)
            await self._journal.durable()
            if not call.attempts and exchange.timeout_s is not None:
                call.deadline = awake_s() + exchange.timeout_s
            call.attempts, used = call.attempts + 1, None
            timeout_s = min(self._settings.request_timeout_s, call.deadline - awake_s())
            slot.send()
            if (backend := self._config.backends.get(call.model)) is not None:
                return await self._local.attempt(call.model, exchange.request, timeout_s, backend)
            line, probe = self._models.line(call.model), exchange.request if call.is_probe else None
            return await call.perform(
                ModelAttempt(line, timeout_s, call.max_input, slot.shared, probe)
            )
        except BaseException:
            self.ledger.settle(ticket, used)
            raise

    async def _conclude(
        self, call: Call, result: Reply | BackendError, ticket: Ticket, began: float
    ) -> Answer | None:
        call.latency_s = awake_s() - began
        is_first = not self.ledger.has_answered(call.model)
        usd = self.ledger.settle(ticket, result.tokens, answered=isinstance(result, Reply))
        if isinstance(result, BackendError):
            verdict = self._judge(call, result, began)
            return None if verdict is None else await call.keep(verdict, usd)
        self._breakers[call.model].succeeded(began)
        self._rejections.served(call.model, call.exchange, began)
        answer = await call.keep(Answer(result, degraded=call.is_degraded), usd)
        if result.stop == "max_tokens" and not (result.text.strip() or call.is_probe):
            self._warn_once(
                f"{call.model} used up a reply's room before it had said anything. Such a call is "
                "paid for and gives no answer. To avoid that, raise --max-tokens."
            )
        if result.miscount:
            self._tell_of_miscount(call.model, is_alarming=is_first and result.miscount == "absurd")
        return answer

    def _tell_of_miscount(self, model: str, *, is_alarming: bool) -> None:
        charged = "Such a call is charged its worst case."
        if is_alarming:
            raise Pause(
                f"The first reply of {model} reports an impossible number of tokens. {charged}",
                f"Check the server. To go on all the same: hubbub resume {self._journal.path}",
                "bad_usage",
            )
        if self.ledger.prices.known(model):
            self._warn_once(f"{model} reports no usable count of tokens. {charged}")

    def _warn_once(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            self._events.emit("log", level="warning", message=message)

    def _judge(self, call: Call, error: BackendError, began: float) -> Answer | None:
        """The error that the agent is to see, or None to try again. Raises to stop the run."""
        key, fault, folder = call.exchange.key, error.fault, self._journal.path
        if call.max_input is not None and error.message == OUT_OF_INPUT:
            raise self.ledger.ran_out(call.model)
        message = mask_text(clean(error.message))
        where = {"episode": key.episode, "tick": key.tick, "agent": key.agent}
        self._events.emit("error", **where, code=fault, message=message, model=call.model)
        if fault in ("overflow", "bad_request", "rejected"):
            self._breakers[call.model].succeeded(0)
            # A server whose window is too small for any request says so to the first.
            may_be_all = (
                fault == "overflow" and error.tokens == Tokens() and self._is_new(call.model)
            )
            if (fault == "rejected" or may_be_all) and not (call.is_suspect or call.is_probe):
                call.rejection, call.is_too_long = message, may_be_all
                return None
            return Answer(fault="bad_request" if fault == "rejected" else fault, message=message)
        if fault == "unsupported":
            raise BadInput(message, f"Change that, then: hubbub resume {folder}", fault)
        if fault not in _PASSING:
            self._give_up(call, fault, message)
            return None
        now, breaker = awake_s(), self._breakers[call.model]
        if fault == "timeout" and now >= call.deadline - 0.005:
            return _timed_out(call)  # The ask's haste is no failure of the model.
        was_open, is_down = breaker.is_open, breaker.failed(error, began)
        if breaker.is_open and not was_open:
            warning = f"{call.model} keeps failing, and its calls are held back: {message}"
            self._events.emit("log", level="warning", message=warning)
        if is_down:
            if self._degrade(call):
                return None
            if (error.retry_after_s or 0) > self._settings.retry_deadline_s:
                message += f" It asks for a wait of {error.retry_after_s:,.0f} s."
            fix = (
                f"When it is back: hubbub resume {folder}. To wait longer, raise --retry-deadline."
            )
            raise Pause(f"{call.model} keeps failing: {message}", fix, "model_unavailable")
        call.alibis += fault not in _BUSY and breaker.last_success_began > call.last_failure
        call.first_failure, call.last_failure = min(call.first_failure, now), now
        if call.alibis >= _ALIBIS and now - call.first_failure > self._settings.retry_deadline_s:
            return None if self._degrade(call) else Answer(fault="failed", message=message)
        if not error.retry_after_s:
            call.not_before = now + min(backoff_s(call.attempts), self._settings.retry_deadline_s)
        return None

    def _degrade(self, call: Call) -> bool:
        """Turn to the fallback model, if there is one to turn to."""
        line = self._settings.fallback_model
        if call.exchange.request.embeds:  # Another model's vectors would mean something else.
            return False
        if line is None or call.is_probe or call.model == (fallback := self._models.label(line)):
            return False
        call.is_degraded, call.is_suspect = True, False
        call.model, call.not_before, call.alibis = fallback, 0.0, 0
        call.first_failure = call.last_failure = inf
        return True

    def _check(self, model: str) -> None:
        if model.startswith(CUSTOM) and model not in self._config.backends:
            raise BadInput(
                f"This run used a backend of your own as {model.removeprefix(CUSTOM)!r}.",
                "Pass it to hubbub.resume again, or name another with --model.",
                "no_model",
            )


def _timed_out(call: Call) -> Answer:
    return Answer(fault="timeout", message=f"No answer in {call.exchange.timeout_s:g} s.")
