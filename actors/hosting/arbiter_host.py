"""The arbiter's host."""

from collections.abc import Callable
from inspect import isawaitable
from itertools import islice
from time import time
from typing import Any

from msgspec import ValidationError, msgpack

from hubbub.actors.agent import Agent, Arbiter
from hubbub.actors.failure import Failure, clean, hook_failed, is_failure
from hubbub.actors.hosting.copying import freeze, private, thaw
from hubbub.actors.hosting.state import Scene, Seat
from hubbub.actors.protocol import Acts, Announced, Report
from hubbub.actors.tick import Decisions, Names, Tick
from hubbub.actors.world import check_instance
from hubbub.bus.message import ARBITER, TO_ARBITER
from hubbub.bus.packets import Packet, join, pack
from hubbub.errors import BadInput
from hubbub.journal.ticks import FailureRow

Intervention = Callable[[Any, Tick[Any, Any]], Any]

_decode = msgpack.Decoder().decode
_decode_scalars = msgpack.Decoder(dict[str, int | float | str | bool | None]).decode


class Chair:
    acts: Acts
    _seat: Seat
    _tick: Tick[Any, Any]

    def __init__(self, scene: Scene, interventions: dict[int, list[Intervention]]) -> None:
        self.scene = scene
        self.underway: tuple[Tick[Any, Any], float] | None = None
        """The tick of the hook that is running, and when that began."""
        self._interventions = interventions
        self._phase: str | None = None
        self._accepts: Any = None
        self._names: Names | None = None

    async def start(self, arbiter: Arbiter) -> Report:
        self._seat = self.scene.seat(TO_ARBITER, ARBITER, private(arbiter), False)
        return self.scene.report()

    async def open(self, number: int) -> Acts:
        arbiter = self._seat.agent
        self.scene.begin(number)
        tick = self._tick = Tick(self.scene, self._seat, number, self._phase, [], [])
        tick._chair = self
        self.acts = Acts(None, None)  # type: ignore[arg-type]
        for intervention in self._interventions.get(number, ()):
            await self._run("The intervention", intervention, arbiter, tick)
        await self._run("The arbiter's open", arbiter.open, tick)
        acts = await self._end_hook()
        if acts.woken is not None:
            acts.woken = sorted(set(acts.woken))
        if arbiter.accepts is not self._accepts:
            self._accepts = arbiter.accepts
            acts.accepts = [self.scene.wrap(arbiter.accepts)]
        return acts

    async def resolve(
        self,
        mail: list[Packet],
        decisions: list[Packet],
        failures: list[FailureRow],
        classes: list[Announced],
    ) -> Acts:
        scene, tick = self.scene, self._tick
        if classes:
            scene.learn(classes)
        if mail:
            scene.mail.deliver(mail)
        if decisions:
            tick.decisions = Decisions(self._read(decisions))
        if failures:
            tick.failures = {row[1]: Failure(*row[2:]) for row in failures}
        tick.inbox = scene.codec.read(scene.mail.boxes.pop(TO_ARBITER, []), ARBITER)
        tick._out, tick._resolving = [], True
        self.acts = Acts(None, None)  # type: ignore[arg-type]
        await self._run("The arbiter's resolve", self._seat.agent.resolve, tick)
        acts = await self._end_hook()
        if tick._calls is not None:
            tick._end_span(failed=False)
        return acts

    async def has_mail(self) -> bool:
        return bool(self.scene.mail.boxes)

    async def unanswered(self) -> int:
        return int(self._seat.agent._hubbub_unanswered)

    async def outcome(self, outcomes: list[Packet], classes: list[Announced]) -> Any:
        self.scene.learn(classes)
        agents = self._read(outcomes)

        async def as_json() -> Any:
            outcome = await self.scene.outcome_of(ARBITER, self._seat.agent.outcome, agents)
            return self.scene.codec.to_json(outcome)

        return await self._run("The arbiter's outcome", as_json)

    async def snapshot(self) -> bytes:
        classes = [shape.cls for shape in self.scene.codec.shapes.values()]
        return freeze((self._seat, self._phase, self.scene.mail.boxes, classes))

    async def restore(self, spawned: list[str], gone: list[int], frozen: bytes) -> Report:
        scene = self.scene
        for name in spawned:
            scene.roster.add(name)
        scene.roster.gone.update(gone)
        self._seat, self._phase, scene.mail.boxes, classes = thaw(frozen, scene.setup.home)
        scene.connect(self._seat)
        for cls in classes:
            scene.codec.announce(cls)
        return scene.report()

    async def close(self) -> None:
        await self.scene.close()

    def names(self) -> Names:
        if self._names is None:
            roster = self.scene.roster
            self._names = Names(islice(roster, len(roster) - len(self.acts.spawns)), roster)
        return self._names

    def spawn(self, name: str, agent: Agent) -> None:
        check_instance(agent, Agent, f"The agent {name!r}")
        parcel = self.scene.wrap(private(agent))
        self.acts.spawns.append((self.scene.roster.add(name), str.__str__(name), parcel))

    async def _run(self, who: str, hook: Callable[..., Any], *arguments: Any) -> Any:
        self.underway = (self._tick, time()) if hasattr(self, "_tick") else None
        try:
            result = hook(*arguments)
            return await result if result is not None and isawaitable(result) else result
        except BaseException as error:
            if not is_failure(error):
                raise
            raise hook_failed(who, error, "arbiter_error") from None
        finally:
            self.underway = None

    async def _end_hook(self) -> Acts:
        scene, tick, acts = self.scene, self._tick, self.acts
        letters, tick._out = tick._out, None
        if tick._calls is not None:
            await tick._calls.finish()
        if tick.phase is not None and not isinstance(tick.phase, str):
            error = BadInput(f"The phase is {tick.phase!r:.60}.", "Set a string, or None.")
            raise hook_failed("The arbiter", error, "arbiter_error")
        self._phase = acts.phase = tick.phase and clean(str.__str__(tick.phase))
        if acts.spawns or acts.removals:
            acts.removals = sorted(set(acts.removals) - scene.roster.gone)
            scene.roster.gone.update(acts.removals)
            self._names = None
        report = acts.report = scene.report()
        if letters:
            report.letters = [pack(0, letters)]
            report.buckets = [[] for _ in range(scene.setup.hosts + 1)]
            scene.mail.sort(report.letters[0], letters, scene.setup.hosts, report.buckets)
            scene.mail.deliver(report.buckets.pop())
        return acts

    def _read(self, packets: list[Packet]) -> dict[str, Any]:
        data = join(packets, as_map=True)
        try:
            return _decode_scalars(data)
        except ValidationError:
            by_name: dict[str, Any] = self.scene.codec.revive(_decode(data))
            return by_name
