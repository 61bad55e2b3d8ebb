"""Who was in an episode when, and what each had in its mailbox.

No inbox is stored. Each is worked out from the letters, by the rules that a host delivers by.
"""

from bisect import bisect_right, insort
from collections.abc import Iterator
from operator import attrgetter

from hubbub.bus.batches import MAIL
from hubbub.bus.message import TO_ARBITER, TO_TOPIC, Letter
from hubbub.bus.roster import Roster
from hubbub.bus.topics import Privacy, matches
from hubbub.journal.reader import RunFolder
from hubbub.journal.records import TickRecord
from hubbub.journal.ticks import Profile

OPEN, STEPS, RESOLVE = range(3)
# A tick, and one of its three parts.
Moment = tuple[int, int]

_START: Moment = (0, OPEN)
_NEVER: Moment = (2**63, OPEN)
_first = attrgetter("first")


class History:
    """Keep one for as long as you read an episode. `refresh` takes in a live run's new ticks."""

    def __init__(self, folder: RunFolder, episode: int) -> None:
        self.folder, self.episode = folder, episode
        self.ticks = 0
        """How many are committed."""
        self._joined: dict[int, Moment] = {}
        self._left: dict[int, Moment] = {}
        self._changes: dict[int, list[tuple[int, str, bool]]] = {}
        self._cast = False
        self.refresh()

    def refresh(self) -> None:
        folder, episode = self.folder, self.episode
        sql = "SELECT coalesce(max(tick) + 1, 0) FROM ticks WHERE episode = ?"
        ticks = folder.query(sql, [episode])[0][0]
        if not self._cast:
            cast = folder.cast(episode)
            self.roster, self._privacy = Roster(cast.groups), Privacy(cast.private)
            self._profiles = sorted(cast.profiles, key=_first)
            self._cast = bool(cast.profiles)
        sql = "SELECT tick FROM ticks WHERE episode = ? AND tick >= ? AND tick < ? AND changed"
        for (number,) in folder.query(f"{sql} ORDER BY tick", [episode, self.ticks, ticks]):
            self._take_in(folder.tick(episode, number))
        self.ticks = ticks

    def profile(self, index: int) -> Profile | None:
        """None for one who was spawned as the last tick ended, and so has not been seated."""
        at = bisect_right(self._profiles, index, key=_first) - 1
        found = self._profiles[at] if at >= 0 else None
        return found if found and index < found.first + found.count else None

    def is_present(self, index: int, moment: Moment) -> bool:
        """The mail of the hook that spawns an agent reaches it; that of the one removing it not."""
        return self._joined.get(index, _START) <= moment < self._left.get(index, _NEVER)

    def is_called(self, index: int, tick: int) -> bool:
        """Whether its mailbox was emptied in a tick."""
        if index == TO_ARBITER:
            return True
        if not self.is_present(index, (tick, STEPS)):
            return False
        woken, profile = self.folder.woken(self.episode, tick), self.profile(index)
        if woken is not None and profile is not None and profile.is_rows:
            return self.folder.tick(self.episode, tick).rows.is_woken(self.roster.name(index))
        return woken is None or index in woken

    def topics(self, index: int, tick: int) -> list[str]:
        """The patterns by which it heard what was published in a tick."""
        profile = self.profile(index)
        held = set(profile.topics if profile else ())
        for when, pattern, on in self._changes.get(index, ()):
            if when < tick:
                (held.add if on else held.discard)(pattern)
        return sorted(held)

    def mailbox(self, index: int, record: TickRecord) -> list[Letter]:
        """What was waiting when its turn came in a tick, or would have."""
        profile = self.profile(index)
        keep_last = profile.keep_last if profile else None
        batches: list[list[Letter]] = []
        count = 0
        for earlier, part in self._since_last_turn(index, record):
            batches.append(self._delivered(index, earlier, part))
            count += len(batches[-1])
            if keep_last and count >= keep_last:
                break
        letters = [letter for batch in reversed(batches) for letter in batch]
        return letters[-keep_last:] if keep_last else letters

    def _since_last_turn(self, index: int, record: TickRecord) -> Iterator[tuple[TickRecord, int]]:
        """The parts of ticks whose mail is unread, the latest first."""
        if index == TO_ARBITER:
            yield record, STEPS
        yield record, OPEN
        for tick in range(record.tick - 1, self._joined.get(index, _START)[0] - 1, -1):
            called = self.is_called(index, tick)
            sql = "SELECT messages FROM ticks WHERE episode = ? AND tick = ?"
            if self.folder.query(sql, [self.episode, tick])[0][0]:
                earlier = self.folder.tick(self.episode, tick)
                yield earlier, RESOLVE
                if index != TO_ARBITER:
                    yield earlier, STEPS
                if not called:
                    yield earlier, OPEN
            if called:
                return

    def _delivered(self, index: int, record: TickRecord, part: int) -> list[Letter]:
        if not self.is_present(index, (record.tick, part)):
            return []
        name = self.roster.name(index)
        letters = list(record.letters_of(MAIL[part], to=name))
        patterns = self.topics(index, record.tick)
        if not patterns:
            return [letter for letter in letters if letter.to == index]
        heard = {
            topic
            for topic in {letter.topic for letter in letters}
            if topic is not None
            and any(matches(pattern, topic) for pattern in patterns)
            and ((members := self._privacy.members(topic)) is None or name in members)
        }
        return [
            it
            for it in letters
            if it.to == index or (it.to == TO_TOPIC and it.topic in heard and it.sender != name)
        ]

    def _take_in(self, record: TickRecord) -> None:
        for part, hook in ((OPEN, record.covered.opening), (RESOLVE, record.covered.closing)):
            for name in hook.spawned:
                self._joined[self.roster.add(name)] = record.tick, part
            self._left.update(dict.fromkeys(hook.removed, (record.tick, part)))
            self.roster.gone.update(hook.removed)
        for profile in record.notes.profiles:
            insort(self._profiles, profile, key=_first)
        for index, pattern, on in record.notes.subscriptions:
            self._changes.setdefault(index, []).append((record.tick, pattern, on))
