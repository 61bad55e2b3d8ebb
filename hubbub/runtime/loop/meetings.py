"""The tick loop's side of meetings: it passes each line on to the next speaker's host."""

from collections.abc import Callable, Sequence

from hubbub.actors.meeting import MAX_TURNS
from hubbub.actors.protocol import Announced, Cue, HostCalls, Invitation, Spoken, StepResult
from hubbub.journal.ticks import Minutes, Notes
from hubbub.runtime.loop.tasks import together

# Mail is put in order by its sender's place in the roster. That of meetings comes after them all.
_AFTER_THE_ROSTER = 1 << 40


class Meetings:
    """The meetings of one tick. `classes` are those that some host may not know yet."""

    def __init__(
        self,
        hosts: Sequence[HostCalls],
        host_of: Callable[[int], int],
        *,
        tick: int,
        phase: str | None,
        classes: list[Announced],
    ) -> None:
        self._hosts, self._host_of, self._tick, self._phase = hosts, host_of, tick, phase
        self._classes = {it.described.tag: it for it in classes}
        self._mail = StepResult(Notes(), [], {}, buckets=[[] for _ in range(len(hosts) + 1)])

    async def hold(self, invitations: list[Invitation]) -> tuple[list[Minutes], list[StepResult]]:
        """Each goes at its own pace. The reports are as those of steps, and hold no line."""
        minutes = await together([self._hold(*it) for it in enumerate(invitations)])
        reports = await together([host.adjourn() for host in self._hosts])
        for report in reports:
            report.buckets = [[] for _ in self._mail.buckets]
        return minutes, [*reports, self._mail]

    async def _hold(self, number: int, invitation: Invitation) -> Minutes:
        members = invitation.members
        minutes = Minutes(members, [], "turns")
        heard = [0] * len(members)

        async def call_on(seat: int, line: int, ended: str | None) -> Spoken:
            speaker = invitation.places[seat]
            cue = Cue(
                tick=self._tick,
                phase=self._phase,
                meeting=number,
                members=members,
                speaker=speaker,
                line=line,
                order=_AFTER_THE_ROSTER + (number * 2 * MAX_TURNS + line),
                heard=minutes.lines[heard[seat] :],
                ended=ended,
                classes=list(self._classes.values()),
            )
            spoken = await self._hosts[self._host_of(speaker)].speak(cue)
            self._classes |= {it.described.tag: it for it in spoken.classes}
            self._mail.letters += spoken.letters
            for bucket, packets in zip(self._mail.buckets, spoken.buckets, strict=False):
                bucket += packets
            if spoken.line is not None:
                minutes.lines.append(spoken.line)
            heard[seat] = len(minutes.lines)
            return spoken

        staying = list(range(len(members)))
        for line in range(invitation.turns):
            spoken = await call_on(line % len(members), line, None)
            self._mail.steps += 1
            if spoken.failed:
                staying.remove(line % len(members))
            if spoken.line is None:
                minutes.ended = "failure" if spoken.failed else "silence"
                break
        await together([call_on(seat, invitation.turns + seat, minutes.ended) for seat in staying])
        return minutes
