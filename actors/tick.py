"""Everything the arbiter can see or do in one tick."""

from collections.abc import Iterable, Iterator
from datetime import date
from numbers import Integral
from typing import TYPE_CHECKING, Any, Generic, NoReturn

from msgspec import field

from hubbub.actors.agent import Agent
from hubbub.actors.failure import Failure, clean
from hubbub.actors.hosting.tick_base import TickBase
from hubbub.actors.measures import as_row, as_time
from hubbub.actors.meeting import MAX_TURNS, Meeting
from hubbub.actors.protocol import MeetingRequest
from hubbub.actors.turn import Decision, View
from hubbub.bus.message import ARBITER, Kind
from hubbub.bus.packets import encode
from hubbub.bus.roster import Roster
from hubbub.errors import BadInput
from hubbub.journal.ticks import WORLD_TIME

if TYPE_CHECKING:
    from hubbub.actors.arrays.arbiter import CrowdTick, RowArbiter


class Names(list[str]):
    """The roster. It is shared between ticks, because a copy of a million names is not free."""

    def __init__(self, names: Iterable[str], roster: Roster) -> None:
        super().__init__(names)
        self._roster = roster

    def __contains__(self, name: object) -> bool:
        if self._roster.gone or self._roster.spawned or not isinstance(name, str):
            return super().__contains__(name)
        return name != ARBITER and self._roster.get(name) is not None

    def __reduce__(self) -> Any:
        return list, (self[:],)

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise TypeError("tick.agents cannot be changed. Work on list(tick.agents).")

    append = extend = insert = remove = pop = clear = sort = reverse = _refuse
    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse


class Decisions(dict[str, Any]):
    """Iterates over a snapshot, so that the arbiter can reject while it loops."""

    def __iter__(self) -> Iterator[str]:
        return iter(list(super().keys()))

    def keys(self) -> Any:
        return dict.fromkeys(super().keys()).keys()

    def values(self) -> Any:
        return list(super().values())

    def items(self) -> Any:
        return list(super().items())

    def __reduce__(self) -> Any:
        return dict, (self.items(),)


class Tick(TickBase, Generic[View, Decision], eq=False):
    """One tick, from `open` to the end of `resolve`. `phase` lasts until it is set again."""

    decisions: dict[str, Decision] = field(default_factory=Decisions)
    """By name, in roster order, without the Nones."""
    failures: dict[str, Failure] = {}
    """By name, in roster order."""
    meetings: list[Meeting] = []
    """In `resolve`: this tick's meetings, in the order in which they were called."""
    _time: date | float | str | None = None
    _met: set[int] | None = None
    _rows: "RowArbiter | None" = None

    @property
    def agents(self) -> list[str]:
        """The names, in roster order, as they were when this hook began."""
        return self._arbiter_host.names()

    @property
    def time(self) -> date | float | str | None:
        """The world's own time in this tick, for tables and plots. Agents are not told it."""
        return self._time

    @time.setter
    def time(self, value: date | float | str) -> None:
        self.record(**{WORLD_TIME: as_time(value, self._state.codec.home)})
        self._time = value

    def show(self, view: View, to: str | Iterable[str] | None = None) -> None:
        """Give a copy of `view` to everyone for this tick, or instead to the agents in `to`."""
        self._only_in_open("show")
        body = self._state.encode(view)
        if to is None:
            self._arbiter_host.done.view = body
        else:
            self._arbiter_host.done.views.update(dict.fromkeys(self._places(to), body))

    def wake(self, names: str | Iterable[str]) -> None:
        """Name who acts in this tick. Calls add up, and without any everyone acts."""
        self._only_in_open("wake")
        done = self._arbiter_host.done
        if done.woken is None:
            done.woken = []
        done.woken += self._places(names)

    def meet(self, names: Iterable[str], *, turns: int) -> None:
        """Have some agents talk after this tick's steps: `turns` lines in all, spoken in turn.

        Each line is what the speaker's `on_meeting` returns. An agent can be in one meeting a tick.
        """
        self._only_in_open("meet")
        if isinstance(turns, bool) or not isinstance(turns, Integral) or not 0 < turns <= MAX_TURNS:
            message = f"A meeting cannot have {turns!r:.60} turns."
            raise BadInput(message, f"Give a whole number from 1 to {MAX_TURNS:,}.")
        places, roster = self._places(names), self._state.roster
        if isinstance(names, set | frozenset):  # Its order differs from process to process.
            places.sort()
        if not 2 <= len(places) <= MAX_TURNS:
            message = f"A meeting cannot have {len(places):,} members."
            raise BadInput(message, f"Pass a list of 2 to {MAX_TURNS:,} names.")
        self._met, members = self._met or set(), set()
        for place in places:
            if place in self._met or place in members:
                message = f"{roster.name(place)} is called to meet twice in tick {self._tick}."
                raise BadInput(message, "An agent can be in one meeting in each tick.")
            members.add(place)
        self._met |= members
        meeting = MeetingRequest(places, list(map(roster.name, places)), int(turns))
        self._arbiter_host.done.meetings.append(meeting)

    def reject(self, name: str, reason: str) -> None:
        """Take a decision out, and send the agent `revise` with the reason. It is no failure."""
        reason = clean(str(reason))
        self.send(name, reason, Kind.REVISE)
        self.decisions.pop(name, None)
        self._state.notes.rejections.append((str.__str__(name), reason))

    def record(self, **metrics: object) -> None:
        """Keep numbers, or other JSON data, with this tick. NaN is kept as None."""
        self._open()
        self._arbiter_host.done.metrics.update(as_row(metrics, self._state.codec.home))

    def picture(
        self, world: object, *, name: str = "world", colour: Any = None, cells: Any = None
    ) -> None:
        """Keep a picture of a space, or of a table of cells, with this tick. It is no metric.

        `colour` has a number or a label for each of a space's members, and `cells` one for each of
        a grid's cells. A later picture replaces an earlier one of the same name.
        """
        from hubbub.actors.arrays.pictures import picture_of

        self._open()
        picture = picture_of(world, name, colour, cells, self._state.roster)
        self._arbiter_host.done.pictures[picture.name] = encode(picture)

    def crowd(self, prefix: str) -> "CrowdTick":
        """An array crowd: its decisions as columns, and ways to show, wake, spawn and remove."""
        self._open()
        if self._rows is None:
            fix = "Read tick.decisions, or add a hubbub.ArrayCrowd to the world."
            raise BadInput(f"There is no array crowd named {prefix!r:.80}.", fix)
        return self._rows.crowd(prefix, self)

    def spawn(self, name: str, agent: Agent) -> None:
        """Add a copy of an agent at the roster's end when this hook ends. It can get mail now."""
        self._open()
        self._arbiter_host.spawn(name, agent)

    def remove(self, name: str) -> None:
        """Remove an agent when this hook ends. Mail to it is dropped and counted."""
        self._open()
        self._arbiter_host.done.removals += self._places(name)

    def stop(self, reason: str = "stopped") -> None:
        """End the run when this tick is complete."""
        self._open()
        self._arbiter_host.done.stop = clean(str(reason))

    def _places(self, names: str | Iterable[str]) -> list[int]:
        places = list(map(self._state.roster.find, [names] if isinstance(names, str) else names))
        if places and min(places) < 0:
            raise BadInput("The arbiter is not one of the agents.", "Leave 'arbiter' out.")
        return places
