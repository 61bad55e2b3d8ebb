"""The tick loop. It is the same on every engine, and for a first run, a resume and a replay."""

import asyncio
import json
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from operator import itemgetter
from time import monotonic, time
from typing import Any, Protocol

from msgspec import Raw

from hubbub.actors.protocol import (
    Announced,
    ArbiterCalls,
    ArbiterResult,
    Batched,
    Delivery,
    Driver,
    EpisodeStatus,
    HostCalls,
    Setup,
    StepRequest,
    StepResult,
)
from hubbub.bus.batches import MAIL, Use
from hubbub.bus.packets import Packet, count, encode, in_order, join
from hubbub.bus.roster import Roster
from hubbub.bus.shapes import Described
from hubbub.errors import HubbubError
from hubbub.journal.checkpoints import Checkpoint
from hubbub.journal.ticks import (
    Cast,
    Covered,
    Hook,
    KeptMeeting,
    More,
    Notes,
    TickRow,
    chain,
    first_digest,
)
from hubbub.masking import mask, masked_data
from hubbub.runtime.loop.meetings import Meetings
from hubbub.runtime.loop.tasks import together

# Ticks are committed in groups: they can be derived again, so a crash loses none of them.
_FLUSH_S = 0.05
_POOLED_FLUSH_S = 2.0
_LARGE_TICK_BYTES = 500_000
_SENT_BYTES_PER_S = 300e6
# With this much mail, hosts sort it while the arbiter resolves, instead of standing idle.
_SORT_EARLY = 10_000
# Most ticks of a small, fast world have none of these, and it is spared making them.
_NO_LETTERS = Raw(join([]))
_IDLE_HOOK = Hook([], [], _NO_LETTERS)
_NO_NOTES = Notes()


class Lost(Exception):
    """An actor or its node has died, or has stopped answering."""

    def __init__(self, remote: Any) -> None:
        super().__init__(remote.title)
        self.remote = remote


class HostGroup(Protocol):
    """An arbiter's host and the agents' hosts, somewhere."""

    @property
    def arbiter(self) -> ArbiterCalls: ...

    @property
    def hosts(self) -> Sequence[HostCalls]: ...

    async def start(self) -> list[StepResult]:
        """Put the world's arbiter and agents in place."""


class TickLoop:
    """A `pooled` episode shares its loop and its driver with many, and so troubles it less."""

    def __init__(
        self,
        group: HostGroup,
        driver: Driver,
        setup: Setup,
        limit: int | None,
        *,
        pooled: bool = False,
    ) -> None:
        self._pooled = pooled
        self._arbiter, self._hosts = group.arbiter, group.hosts
        self._group, self._driver, self._setup, self._limit = group, driver, setup, limit
        self._founders = Roster(setup.groups).base
        self._placement = setup.placement()
        self.ticks = self._failures = 0
        self._digest = first_digest(setup.groups)
        self._validity: Counter[str] = Counter()
        self._spawned: list[str] = []
        self._gone: list[int] = []
        self._stop: str | None = None
        self._late: list[list[Delivery]] = [[] for _ in range(setup.hosts)]
        self._notes = Notes()
        self._records: list[tuple[int, str, dict[str, Any]]] = []
        self._meetings: list[KeptMeeting] = []
        self._batches: list[Batched] = []
        self._for_hosts: list[Announced] = []
        self._for_arbiter: list[Announced] = []
        self._described: list[Described] = []
        self._rows: list[TickRow] = []
        self._timer: asyncio.TimerHandle | None = None
        self._sorting: asyncio.Future[list[StepResult]] | None = None
        self._horizon = -1

    async def start(self) -> None:
        for report in await self._group.start():
            self._absorb(report)
        cast = Cast(self._setup.groups, self._setup.private, self._notes.profiles)
        self._notes = Notes()
        self._horizon = await self._driver.begin(self._setup.episode, cast)

    async def restore(self, checkpoint: Checkpoint) -> None:
        spawned, gone, shares = checkpoint.spawned, checkpoint.gone, []
        for host in range(self._setup.hosts):
            own = self._placement.range_of(host)
            blocks = [
                (low, high, data)
                for low, high, data in checkpoint.agents
                if high >= self._founders or (low < own.stop and high >= own.start)
            ]
            shares.append(blocks)
        self._absorb(await self._arbiter.restore(spawned, gone, checkpoint.arbiter))
        pairs = zip(self._hosts, shares, strict=True)
        await together([host.restore(spawned, gone, blocks) for host, blocks in pairs])
        self.ticks, self._digest = checkpoint.ticks, checkpoint.digest
        self._failures, self._validity = checkpoint.failures, Counter(checkpoint.validity)
        self._spawned, self._gone, self._notes = list(spawned), list(gone), checkpoint.notes
        self._horizon = await self._driver.begin(self._setup.episode, None)

    async def run(
        self, until: int | None = None, between: Callable[[], Awaitable[None] | None] | None = None
    ) -> EpisodeStatus:
        """Play to the end, or until that many ticks are done. Only an end gives `finished`."""
        began = yielded = monotonic()
        loop = asyncio.get_running_loop()
        limit, over = self._limit, False
        try:
            while not (over or (limit is not None and self.ticks >= limit)):
                if until is not None and self.ticks >= until:
                    return self._status()
                busy = await self._tick()
                over = self._stop is not None or (
                    limit is None and not busy and await self._quiet()
                )
                if self.ticks <= self._horizon + 1:
                    rows, classes = self._take_rows()
                    await self._driver.commit(rows, classes=classes, status=self._status())
                if self._timer is None:
                    self._timer = loop.call_later(self._flush_delay_s(), self.flush)
                if monotonic() - yielded > _FLUSH_S:
                    if not (self._pooled or self._setup.remote):  # A step may block the timer.
                        self.flush()
                    await asyncio.sleep(0)
                    if between is not None and not over and (work := between()) is not None:
                        await work
                    yielded = monotonic()
            await self._catch_up()
        finally:
            self.flush()
            if self._sorting is not None and not self._sorting.cancel():
                self._sorting.exception()
        if not self._pooled:
            await self._driver.sync()
        run_s = monotonic() - began
        outcome = masked_data(await self._outcome())
        status = self._status()
        status.digest = chain(self._digest, json.dumps(outcome, sort_keys=True).encode()).hex()
        status.status, status.reason = "finished", self._stop
        status.outcome, status.run_s = outcome, run_s
        if self._stop is None and (owed := await self._arbiter.unanswered()):
            status.failures += owed
            status.reason = f"the tick limit left {owed:,} of the tasks unanswered"
        return status

    def failed(self, error: HubbubError) -> EpisodeStatus:
        status = self._status()
        status.status, status.error = "failed", error.to_dict()
        return status

    def flush(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None
        if self._rows:
            rows, classes = self._take_rows()
            self._driver.commit_soon(rows, classes=classes, status=self._status())

    async def settled_hosts(self) -> Sequence[HostCalls]:
        """The hosts, once they have taken in who joined and left as the last tick ended."""
        await self._settle()
        return self._hosts

    def _flush_delay_s(self) -> float:
        """A large tick is written while remote hosts step, once they have been sent their mail."""
        size = len(self._rows[-1].covered) if self._rows else 0
        if self._setup.remote and size > _LARGE_TICK_BYTES:
            return size / _SENT_BYTES_PER_S
        return _POOLED_FLUSH_S if self._pooled else _FLUSH_S

    async def snapshot(self, stamp: str) -> Checkpoint:
        await self._settle()
        self.flush()
        await self._driver.sync()
        arbiter = await self._arbiter.snapshot()
        shares = await together([host.snapshot() for host in self._hosts])
        return Checkpoint(
            stamp=stamp,
            ticks=self.ticks,
            digest=self._digest,
            failures=self._failures,
            validity=dict(self._validity),
            spawned=list(self._spawned),
            gone=list(self._gone),
            notes=self._notes,
            arbiter=arbiter,
            agents=[block for share in shares for block in share],
        )

    async def _tick(self) -> bool:
        """Returns True if another tick is sure to have something to do."""
        number, started = self.ticks, time()
        if number <= self._horizon:
            orders = await self._driver.orders_of(self._setup.episode, number)
            if orders.turns:
                following = [host.follow(orders) for host in self._hosts]
                await together([self._arbiter.follow(orders), *following])
        opening = await self._arbiter.open(number)
        self._absorb(opening.report)
        if self._sorting is not None:
            await self._catch_up()
        requests = self._requests(number, opening)
        reports = await together([host.step(requests[at]) for at, host in enumerate(self._hosts)])
        steps, busy = 0, False
        for report in reports:
            self._absorb(report)
            steps, busy = steps + report.steps, busy or report.busy
        if opening.meetings:
            reports += (talks := await self._meet(opening))
            steps, busy = steps + sum(report.steps for report in talks), True
        letters = in_order([report.letters for report in reports])
        decisions = in_order([report.decisions for report in reports])
        notes, mail = self._notes, []
        if letters or self._batches:
            for host, late in enumerate(self._late):
                if bucket := in_order([report.buckets[host] for report in reports]):
                    late.append(Delivery(bucket))
            mail = in_order([report.buckets[-1] for report in reports])
            if self._setup.remote and count(letters) > _SORT_EARLY:
                self._sorting = asyncio.ensure_future(self._send_late(last=False))
        notes.failures.sort()
        classes, self._for_arbiter = self._for_arbiter, []
        closing = await self._arbiter.resolve(
            mail, decisions, notes.failures, classes, self._meetings
        )
        self._absorb(closing.report)
        for host, delivery in enumerate(self._deliveries(closing)):
            self._late[host].append(delivery)
        self._keep(started, opening, letters, decisions, closing, steps)
        return busy and not closing.removals

    async def _meet(self, opening: ArbiterResult) -> list[StepResult]:
        meetings = Meetings(
            self._hosts,
            self._placement.host_of,
            tick=self.ticks,
            phase=opening.phase,
            classes=self._for_hosts,
        )
        self._meetings, reports = await meetings.hold(opening.meetings)
        for report in reports:
            self._absorb(report)
        return reports

    def _requests(self, number: int, opening: ArbiterResult) -> list[StepRequest]:
        hosts, host_of = self._setup.hosts, self._placement.host_of
        views, woken = [opening.views], [opening.woken]
        if hosts > 1:
            views = [{} for _ in range(hosts)]
            for index, body in opening.views.items():
                views[host_of(index)][index] = body
            shares: list[list[int]] = [[] for _ in range(hosts)]
            for index in opening.woken or ():
                shares[host_of(index)].append(index)
            woken = [None if opening.woken is None else share for share in shares]
        early = self._deliveries(opening)
        requests = [
            StepRequest(
                tick=number,
                phase=opening.phase,
                late=late,
                early=early[host] if early else None,
                view=opening.view,
                views=views[host],
                woken=woken[host],
                accepts=opening.accepts,
                classes=self._for_hosts,
            )
            for host, late in enumerate(self._late)
        ]
        self._late, self._for_hosts = [[] for _ in range(hosts)], []
        return requests

    def _deliveries(self, done: ArbiterResult) -> list[Delivery]:
        """For each host, or empty if the hook left nothing for any."""
        buckets = done.report.buckets
        if not (buckets or done.spawns or done.removals):
            return []
        self._spawned += [name for _, name, _ in done.spawns]
        self._gone += done.removals
        host_of = self._placement.host_of
        return [
            Delivery(
                buckets[host] if buckets else [],
                [(name, it if host_of(index) == host else None) for index, name, it in done.spawns],
                done.removals,
            )
            for host in range(self._setup.hosts)
        ]

    def _absorb(self, report: StepResult) -> None:
        if report.notes != _NO_NOTES:
            self._notes.add(report.notes)
        self._records += report.records
        self._batches += report.batches
        if report.counts:
            self._validity.update(report.counts)
        if report.classes:
            self._described += [announced.described for announced in report.classes]
            if self._setup.remote:
                self._for_hosts += report.classes
                self._for_arbiter += report.classes

    def _keep(
        self,
        started: float,
        opening: ArbiterResult,
        letters: list[Packet],
        decisions: list[Packet],
        closing: ArbiterResult,
        steps: int,
    ) -> None:
        notes, self._notes = self._notes, Notes()
        notes.woken = opening.woken
        views: dict[bytes, int] = {}
        shown = []
        for index in sorted(opening.views):
            shown.append((index, views.setdefault(opening.views[index], len(views))))
        metrics = opening.metrics | closing.metrics
        self._stop = opening.stop if closing.stop is None else closing.stop
        hooks = _hook(opening), _hook(closing)
        sent = count(opening.report.letters + letters + closing.report.letters)
        decided = count(decisions)
        for batch in self._batches:
            sent += batch.size * (batch.use in MAIL)
            decided += batch.size * (batch.use is Use.DECISION)
        more = self._take_more()
        if opening.pictures or closing.pictures:
            more.pictures = list(map(Raw, (opening.pictures | closing.pictures).values()))
        covered = (
            Covered(
                opening.phase,
                opening.view,
                list(views),
                shown,
                hooks[0],
                Raw(join(letters)),
                Raw(join(decisions, as_map=True)),
                [row[1:3] for row in notes.failures],
                hooks[1],
                metrics,
                self._stop,
                more,
            )
        ).encoded()
        covered = mask(covered)
        self._digest = chain(self._digest, covered)
        for meeting in more.meetings:
            sent += len(meeting.lines)
        roster_changed = opening.spawns or opening.removals or closing.spawns or closing.removals
        self._rows.append(
            TickRow(
                self.ticks,
                self._digest,
                opening.phase,
                steps,
                sent,
                decided,
                len(notes.failures),
                bool(roster_changed or notes.profiles or notes.subscriptions),
                json.dumps(metrics, ensure_ascii=False) if metrics else None,
                started,
                time() - started,
                covered,
                encode(notes),
            )
        )
        self.ticks += 1
        self._failures += len(notes.failures)

    def _take_more(self) -> More:
        more, self._meetings = More(meetings=self._meetings), []
        if self._records:
            rows: dict[str, dict[str, Any]] = {}
            for _, name, values in sorted(self._records, key=itemgetter(0)):
                rows.setdefault(name, {}).update(values)
            more.records, self._records = encode(rows), []
        if self._batches:
            batches, self._batches = sorted(self._batches, key=itemgetter(0, 1)), []
            more.batches = [Raw(batch.data) for batch in batches]
        return more

    def _take_rows(self) -> tuple[list[TickRow], list[Described]]:
        taken = self._rows, self._described
        self._rows, self._described = [], []
        return taken

    def _status(self) -> EpisodeStatus:
        return EpisodeStatus(
            episode=self._setup.episode,
            ticks=self.ticks,
            agents=self._founders + len(self._spawned),
            digest=self._digest.hex(),
            failures=self._failures,
            validity=dict(self._validity),
        )

    async def _settle(self) -> list[StepResult]:
        await self._catch_up()
        reports = await self._send_late(last=True)
        for report in reports:
            self._absorb(report)
        return reports

    def _send_late(self, *, last: bool) -> Awaitable[list[StepResult]]:
        pairs, classes = list(zip(self._hosts, self._late, strict=True)), self._for_hosts
        self._late, self._for_hosts = [[] for _ in pairs], []

        async def send() -> list[StepResult]:
            return await together([host.settle(late, classes, last) for host, late in pairs])

        return send()

    async def _catch_up(self) -> None:
        if self._sorting is not None:
            sorting, self._sorting = self._sorting, None
            for report in await sorting:
                self._absorb(report)

    async def _quiet(self) -> bool:
        """Whether everyone waits for mail and there is none."""
        return not (any(r.busy for r in await self._settle()) or await self._arbiter.has_mail())

    async def _outcome(self) -> Any:
        await self._settle()
        reports = await together([host.outcomes() for host in self._hosts])
        for report in reports:
            self._absorb(report)
        outcomes = in_order([report.decisions for report in reports])
        return await self._arbiter.outcome(outcomes, self._for_arbiter)


def _hook(done: ArbiterResult) -> Hook:
    letters = done.report.letters
    if not (letters or done.spawns or done.removals):
        return _IDLE_HOOK
    names = [name for _, name, _ in done.spawns]
    return Hook(names, done.removals, Raw(join(letters)) if letters else _NO_LETTERS)
