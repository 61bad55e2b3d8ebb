"""The tick loop's side of meetings: it passes each line on to the next speaker's host."""

from collections.abc import Callable, Sequence

from hubbub.actors.meeting import MAX_TURNS
from hubbub.actors.protocol import (
    Announced,
    HostCalls,
    LineRequest,
    LineResult,
    MeetingRequest,
    StepResult,
)
from hubbub.journal.ticks import KeptMeeting, Notes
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

    async def hold(
        self, meetings: list[MeetingRequest]
    ) -> tuple[list[KeptMeeting], list[StepResult]]:
        """Each goes at its own pace. The reports are as those of steps, and hold no line."""
        kept = await together([self._hold(*it) for it in enumerate(meetings)])
        reports = await together([host.end_meetings() for host in self._hosts])
        for report in reports:
            report.buckets = [[] for _ in self._mail.buckets]
        return kept, [*reports, self._mail]

    async def _hold(self, number: int, meeting: MeetingRequest) -> KeptMeeting:
        members = meeting.members
        kept = KeptMeeting(members, [], "turns")
        heard = [0] * len(members)

        async def call_on(seat: int, line: int, ended: str | None) -> LineResult:
            speaker = meeting.places[seat]
            request = LineRequest(
                tick=self._tick,
                phase=self._phase,
                meeting=number,
                members=members,
                speaker=speaker,
                line=line,
                order=_AFTER_THE_ROSTER + (number * 2 * MAX_TURNS + line),
                heard=kept.lines[heard[seat] :],
                ended=ended,
                classes=list(self._classes.values()),
            )
            result = await self._hosts[self._host_of(speaker)].speak(request)
            self._classes |= {it.described.tag: it for it in result.classes}
            self._mail.letters += result.letters
            for bucket, packets in zip(self._mail.buckets, result.buckets, strict=False):
                bucket += packets
            if result.line is not None:
                kept.lines.append(result.line)
            heard[seat] = len(kept.lines)
            return result

        staying = list(range(len(members)))
        for line in range(meeting.turns):
            result = await call_on(line % len(members), line, None)
            self._mail.steps += 1
            if result.failed:
                staying.remove(line % len(members))
            if result.line is None:
                kept.ended = "failure" if result.failed else "silence"
                break
        await together([call_on(seat, meeting.turns + seat, kept.ended) for seat in staying])
        return kept
