"""The driver's side of a model exchange: the record first, then an earlier run, then the model."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from time import time
from typing import TYPE_CHECKING, Any

import msgspec
import pydantic

from hubbub.actors.failure import clean
from hubbub.actors.hosting.backends import Backends
from hubbub.actors.protocol import RULES, Answer, Exchange, Key, PerformModel
from hubbub.errors import BadInput, Pause
from hubbub.journal import requests
from hubbub.journal.activity import tell_activity
from hubbub.journal.events import Events, span_id
from hubbub.journal.ticks import expand, squeeze
from hubbub.masking import mask
from hubbub.models.protocol import Reply, Request
from hubbub.models.spec import model_of
from hubbub.runtime.driver.cache import AnswerCache
from hubbub.runtime.driver.recorder import Recorder
from hubbub.runtime.driver.retry import Attempts, Call
from hubbub.runtime.driver.shutdown import Shutdown
from hubbub.runtime.settings import Config

if TYPE_CHECKING:
    from hubbub.models.builtin.human import Human

_MAX_PARTS_REMEMBERED = 200_000

_decode_answer = msgspec.json.Decoder(Answer).decode


class ModelCalls:
    def __init__(
        self, config: Config, recorder: Recorder, events: Events, shutdown: Shutdown
    ) -> None:
        self._access, settings = config.access, config.settings
        self._recorder, self._events, self._shutdown = recorder, events, shutdown
        self._stored: set[str] = set()
        self._batch_api = settings.batch_api
        self._dry_model = settings.model if settings.model in ("offline", "random") else None
        self.replayed = 0
        if not recorder.replaying:
            self._attempts = Attempts(config, recorder.journal, events, shutdown)
            self.ledger, self.slots = self._attempts.ledger, self._attempts.slots
            self.cache = AnswerCache(recorder.journal, config)

    async def close(self) -> None:
        if not self._recorder.replaying:
            await self._attempts.close()
            self.cache.close()

    async def answer(self, exchange: Exchange, perform: PerformModel) -> Answer:
        key, started, source = exchange.key, time(), "live"
        outline, parts = requests.outline(exchange.request, self._stored)
        digest = hashlib.sha256(outline).digest()
        row = self._recorder.find(key, digest, lambda: _filled(exchange.request))
        if row is not None:
            if row["hash"] == digest:
                self._remember(parts)
            answer = _decode_answer(expand(row["result"]))
            self.replayed += answer.reply is not None
            if answer.reply is not None:
                answer.message = row["invalid"] or ""
            return answer

        async def keep(answer: Answer, usd: float | None) -> Answer:
            answer.rules = RULES
            if answer.reply is not None and answer.reply.limits:
                answer.reply = replace(answer.reply, limits=())
            result = mask(_encoded(answer))
            # The agent gets what a replay will get.
            answer, seconds = _decode_answer(result), time() - started
            self._store(parts)
            self._recorder.keep(
                key,
                kind="model",
                hash=digest,
                name=call.model,
                source=source,
                purpose=exchange.purpose,
                form=exchange.form,
                seed=exchange.seed,
                pydantic=pydantic.VERSION,
                attempts=call.attempts,
                fault=answer.fault,
                started=started,
                seconds=seconds,
                request=outline,
                result=result,
                **self._on_ladder(exchange, answer),
            )
            await self._recorder.journal.durable()
            self._tell_of(call, answer, source=source, start=started, seconds=seconds, cost_usd=usd)
            return answer

        exchange = msgspec.structs.replace(exchange, model=self.ledger.models.label(exchange.model))
        if exchange.ladder is not None and self._dry_model is None:
            await self.ledger.load_price(self.ledger.models.label(exchange.ladder[1]))
        call = Call(exchange, perform, digest, keep, exchange.model)
        try:
            if call.model == "human":
                return await keep(Answer(await self._ask_person(exchange)), 0.0)
            is_free = call.model in ("offline", "random") or call.model.startswith("onnx:")
            if self._dry_model is not None and not is_free:
                if self._dry_model == "offline" and not exchange.has_offline_answer:
                    raise no_model(key)
                call.model = self._dry_model
                message = f"The run went on with --model {call.model}, so this was not bought."
                return await keep(Answer(fault=call.model, message=message), 0.0)
            if reused := self.cache.find(exchange, outline, digest):
                source = "reused"
                return await keep(_decode_answer(reused), 0.0)
            return await self._attempts.answer(call)
        finally:
            self._shutdown.waiting.pop(key, None)

    def _on_ladder(self, exchange: Exchange, answer: Answer) -> dict[str, Any]:
        """The columns from which a ladder's saving is worked out."""
        if exchange.ladder is None:
            return {}
        (above, top), prices = exchange.ladder, self.ledger.prices
        batch = self._batch_api and model_of(top).takes_batches
        top = self.ledger.models.label(top)
        usd = prices.cost(top, answer.reply.tokens, batch=batch) if answer.reply else 0.0
        return {"above": above, "top_usd": usd if prices.known(top) else None}

    @cached_property
    def _person(self) -> "Human":
        from hubbub.models.builtin.human import Human

        return Human()

    async def _ask_person(self, exchange: Exchange) -> Reply:
        key, person = exchange.key, self._person
        self._shutdown.wait_on(key, "a person")
        await self._shutdown.wait_if_stopping()
        if person.available():
            result = await Backends(self._access).attempt("human", exchange.request, None, person)
            if isinstance(result, Reply):
                return result
        fix = f"At a terminal: hubbub resume {self._recorder.folder.path}"
        await self._shutdown.park(Pause(f"A person is to answer for {key.agent}.", fix, "person"))

    def _store(self, parts: dict[str, bytes]) -> None:
        fresh = [(name, squeeze(body)) for name, body in parts.items() if name not in self._stored]
        self._recorder.journal.call_rows.add_parts(fresh)
        self._remember(parts)

    def _remember(self, stored: Iterable[str]) -> None:
        if len(self._stored) > _MAX_PARTS_REMEMBERED:
            self._stored.clear()
        self._stored.update(stored)

    def _tell_of(self, call: Call, answer: Answer, **figures: Any) -> None:
        key, reply = call.exchange.key, answer.reply or Reply()
        where: dict[str, Any] = {"episode": key.episode, "tick": key.tick, "agent": key.agent}
        if reply.thinking:
            self._events.emit("thinking", **where, text=reply.thinking)
        tell_activity(self._events, reply.activity, where)
        self._events.emit(
            "trace_span",
            kind="model",
            name=call.model,
            id=span_id(*key[:3], f"{key.number}.{key.step}"),
            parent=call.exchange.span,
            **where,
            **figures,
            status="ok" if answer.reply else "error",
            purpose=call.exchange.purpose,
            attempts=call.attempts,
            latency_s=call.latency_s,
            stop=answer.fault or reply.stop,
            input_tokens=reply.tokens.input,
            output_tokens=reply.tokens.output,
            cache_read_tokens=reply.tokens.cache_read,
        )


def no_model(key: Key) -> BadInput:
    return BadInput(
        f"{key.agent} needs a model to go on (tick {key.tick}), and the run has none.",
        "Pass --model, such as claude-haiku-5-5, or random for a dry run; or give the ask "
        "an offline=... answer.",
        "no_model",
    )


def _filled(request: Request) -> dict[str, Any]:
    outline, parts = requests.outline(request)
    return requests.fill(outline, parts.get)


def _encoded(answer: Answer) -> bytes:
    try:
        return msgspec.json.encode(answer)
    except UnicodeEncodeError:
        data = msgspec.to_builtins(answer)
        return msgspec.json.encode(json.loads(clean(json.dumps(data, ensure_ascii=False))))
