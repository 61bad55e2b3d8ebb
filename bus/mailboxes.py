"""One host's mailboxes, and the sorting of its outgoing mail."""

from operator import attrgetter

from hubbub.bus.message import TO_ARBITER, TO_TOPIC, Letter
from hubbub.bus.packets import Packet, decode_letters, pack
from hubbub.bus.roster import Roster
from hubbub.bus.topics import Privacy, Subscriptions
from hubbub.errors import HubbubError

# More agents' mail would leave the CPU's cache, and is quicker to decode than to fetch back.
_HELD_UP_TO = 10_000
_to = attrgetter("to")


class Mailboxes:
    def __init__(self, roster: Roster, privacy: Privacy, limit: int) -> None:
        self.boxes: dict[int, list[Letter]] = {}
        self.subscriptions = Subscriptions()
        self.dropped = 0
        self._roster, self._privacy, self._limit = roster, privacy, limit
        self._keep_last: dict[int, int] = {}
        self._smallest = limit
        self._held: dict[int, list[Letter]] = {}

    def keep_last(self, index: int, count: int) -> None:
        self._keep_last[index] = count
        self._smallest = min(self._smallest, count)

    def close(self, index: int) -> None:
        self.dropped += len(self.boxes.pop(index, ()))
        self._keep_last.pop(index, None)

    def sort(
        self, whole: Packet, letters: list[Letter], home: int, into: list[list[Packet]]
    ) -> None:
        """Add `letters`, which `whole` encodes, to each host's bucket. The arbiter's is the last.

        A published letter goes once to every host, which knows its own subscribers. In a small
        world those for `home` are held here, and an empty packet keeps their place in the order.
        """
        first, hosts = whole[0], len(into) - 1
        buckets: list[list[Letter]] = [[] for _ in into]
        if hosts == 1 and min(map(_to, letters)) >= 0:
            buckets[0] = letters
        else:
            base = self._roster.base
            for letter in letters:
                to = letter.to
                if 0 <= to < base:
                    buckets[to * hosts // base].append(letter)
                elif to == TO_TOPIC:
                    for bucket in buckets:
                        bucket.append(letter)
                else:
                    buckets[-1 if to == TO_ARBITER else to % hosts].append(letter)
        for number, bucket in enumerate(buckets):
            if bucket and number == home and self._roster.base <= _HELD_UP_TO:
                self._held[first] = bucket
                into[number].append((first, len(bucket), b""))
            elif bucket:
                into[number].append(whole if len(bucket) == len(letters) else pack(first, bucket))

    def deliver(self, packets: list[Packet]) -> None:
        """Packets come in roster order, so appending keeps every mailbox in order."""
        for first, _, data in packets:
            self.file(decode_letters(data) if data else self._held.pop(first))

    def file(self, letters: list[Letter]) -> None:
        boxes, gone, smallest = self.boxes, self._roster.gone, self._smallest
        for letter in letters:
            to = letter.to
            if to in boxes:
                box = boxes[to]
                box.append(letter)
                if len(box) > smallest:
                    self._bound(to, box)
            elif to == TO_TOPIC:
                self._publish(letter)
            elif to in gone:
                self.dropped += 1
            else:
                boxes[to] = [letter]

    def _publish(self, letter: Letter) -> None:
        topic, roster, boxes = letter.topic or "", self._roster, self.boxes
        audience = self.subscriptions.audience(topic)
        if not audience:
            return
        members = self._privacy.members(topic)
        if members is not None:
            audience = {i for name in members if (i := roster.get(name)) is not None} & audience
        sender, smallest = roster.get(letter.sender), self._smallest
        for to in audience:
            if to == sender:
                continue
            box = boxes.get(to)
            if box is None:
                boxes[to] = [letter]
            else:
                box.append(letter)
                if len(box) > smallest:
                    self._bound(to, box)

    def _bound(self, to: int, box: list[Letter]) -> None:
        # The arbiter may hear once from everyone on top of the limit.
        limit = self._limit + len(self._roster) if to == TO_ARBITER else self._limit
        if len(box) > self._keep_last.get(to, len(box)):
            del box[0]
            self.dropped += 1
        elif len(box) > limit:
            raise HubbubError(
                f"The mailbox of {self._roster.name(to)!r} passed its limit of {limit:,} messages.",
                "Send it less, give it `keep_last`, or raise --max-mailbox.",
                "mailbox_full",
            )
