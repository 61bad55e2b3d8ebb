"""Everything the rows of a block can see or do in one step."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from hubbub.actors.arrays.block import Block, positions
from hubbub.actors.arrays.columns import (
    Array,
    Neighbours,
    mask_of,
    packed_whole,
    ranks,
    repeated,
    take,
)
from hubbub.actors.arrays.entries import Entries, Inbox
from hubbub.actors.arrays.groups import GroupAsks, GroupQuestion
from hubbub.actors.arrays.outbox import Mail, Outbox, kind_code
from hubbub.actors.arrays.parts import Part
from hubbub.actors.arrays.random_numbers import RowRandom
from hubbub.actors.arrays.values import Values, values_of
from hubbub.actors.asking.ask import NO_ANSWER
from hubbub.bus.batches import Use
from hubbub.bus.message import TO_TOPIC, Letter
from hubbub.bus.topics import check_topic
from hubbub.errors import BadInput, HubbubError, PrivateTopic


class TurnHost(Protocol):
    """What a turn needs of the rows' host."""

    groups: GroupAsks

    def check_decisions(self, values: Values) -> None: ...

    def change_topic(self, block: Block, topic: str, index: Array, on: bool) -> None: ...


class ArrayTurn:
    """One tick of a block's awake rows. Every column here has one entry for each of them.

    A payload or decision is a column, or a dict, dataclass or model whose fields are columns or
    single values. `where`, a boolean column, limits a call to some rows.
    """

    def __init__(
        self,
        host: TurnHost,
        block: Block,
        awake: Array | None,
        views: list[Part],
        outbox: Outbox,
        phase: str | None,
    ) -> None:
        self.tick, self.phase = outbox.tick, phase
        self.index: Array = block.index.view() if awake is None else block.index[awake]
        """Each row's index in its crowd: the 7 of "agent-7"."""
        self.index.flags.writeable = False
        self._host, self._block, self._outbox, self._state = host, block, outbox, outbox.state
        self._extent = outbox.directory.extent(block.crowd)
        self._order = self._extent.order(int(block.index[0]))
        self._mail, self._views = block.take_mail(awake), views
        self._letters: list[tuple[int, Letter]] = []
        self._sent: Array = repeated(0, len(self))
        self._decided: Array | None = None
        self._over = False

    def __len__(self) -> int:
        return len(self.index)

    def __repr__(self) -> str:
        return f"<ArrayTurn of {self._block.title} at tick {self.tick}>"

    @cached_property
    def inbox(self) -> Inbox:
        return Inbox(self._mail(), self._block.crowd, len(self), positions(self.index), self._state)

    @cached_property
    def view(self) -> Any:
        """What the arbiter shows to everyone in this tick, or None."""
        self._open()
        return None if self._state.view is None else self._state.decode(self._state.view)

    @cached_property
    def views(self) -> Entries:
        """What the arbiter shows to single rows. If it shows each one, `views["x"]` is a column."""
        row_of = positions(self.index)
        parts, shown = [], np.zeros(len(self), bool)
        for part in reversed(self._views):  # A later view replaces an earlier one.
            if len(self) < len(self._block.index):
                part = part.where(np.isin(part.index, self.index))
            rows = row_of(part.index)
            parts.append(part.where(~shown[rows]))
            shown[rows] = True
        return Entries(parts, self._block.crowd, len(self), row_of, self._state)

    @cached_property
    def rng(self) -> RowRandom:
        """Its numbers depend only on the seed, the tick, the row and how many draws came before."""
        return RowRandom((self._state.segment.seed, self._block.crowd, self.tick), self.index)

    def send(
        self,
        to: Any,
        payload: object,
        kind: str = "task",
        *,
        crowd: str | None = None,
        where: Any = None,
    ) -> None:
        """Queue a message from each row.

        `to` is one name, a column of names, `Neighbours`, or indices in this crowd or in `crowd`:
        one for all, a column, or a row of several for each.
        """
        rows, code = self._rows(where), kind_code(kind)
        values = values_of(payload, len(self), self._state.codec, rows)
        if not isinstance(to, Neighbours):
            to = np.asarray(to)
            to = np.broadcast_to(to, len(self)) if to.ndim == 0 else to
        if len(to) not in (len(self), values.count) or len(getattr(to, "shape", ())) > 2:
            raise BadInput(
                f"`to` has {len(to):,} entries, and there are {len(self):,} rows.",
                "Give a receiver for each row.",
            )
        to = take(to, rows) if rows is not None and len(to) == len(self) else to
        several = isinstance(to, Neighbours) or to.ndim == 2
        if several:
            count = to.count if isinstance(to, Neighbours) else np.full(len(to), to.shape[1])
            each = np.repeat(np.arange(len(to)), count)
            rows, values = each if rows is None else rows[each], values.take(each)
        if isinstance(to, Neighbours):
            self._post(rows, to._places, values, code)
        elif to.dtype.kind in "UTO":
            names = to.reshape(-1).tolist()
            known = {name: self._state.roster.find(name) for name in dict.fromkeys(names)}
            self._post(rows, np.array([known[name] for name in names], np.int64), values, code)
        else:
            extent = self._extent if crowd is None else self._outbox.directory.extent(crowd)
            index = extent.checked(to.reshape(-1))
            if not extent.block_rows:
                self._post(rows, extent.places(index), values, code)
            elif len(index):
                mail = Mail(self._index(rows), index, self._numbers(rows), values, [])
                self._outbox.post(Use.MAIL, self._order, self._block.crowd, extent, mail, code)

    def reply(self, messages: Inbox, payload: object, kind: str = "result") -> None:
        """Answer each of some messages. The payload's columns have an entry for each message."""
        self._open()
        values = values_of(payload, len(messages), self._state.codec)
        if len(messages):
            by_row = np.argsort(messages.row, kind="stable")
            places, *asked = messages._return_addresses(self._outbox.directory)
            asked = [column[by_row] for column in asked]
            rows = messages.row[by_row]
            self._post(rows, places[by_row], values.take(by_row), kind_code(kind), asked)

    def publish(
        self, topic: str, payload: object, kind: str = "result", *, where: Any = None
    ) -> None:
        """Queue a message from each row for every subscriber. Each is an ordinary letter."""
        rows, topic = self._rows(where), check_topic(topic, pattern=False)
        values = values_of(payload, len(self), self._state.codec, rows)
        if (allowed := self._state.privacy.members(topic)) is not None:
            for name in self._extent.names(self._index(rows)):
                if name not in allowed:
                    raise PrivateTopic(
                        f"{name} may not publish on the private topic {topic!r}.",
                        "List the name in the world's `private`.",
                    )
        places = repeated(TO_TOPIC, values.count)
        mail = Mail(self._index(rows), places, self._numbers(rows), values, [])
        for letter in self._write(mail, kind_code(kind)):
            letter.topic = topic

    def decide(self, decision: object, *, where: Any = None) -> None:
        """Give the arbiter some rows' decisions. Returning a value does so for all of them."""
        rows = self._rows(where)
        values = values_of(decision, len(self), self._state.codec, rows)
        deciding = mask_of(True if where is None else where, len(self))
        if self._decided is not None and (twice := self._decided & deciding).any():
            name = self._extent.names(self.index[twice][:1])[0]
            fix = "Give each call of turn.decide other rows, and then return None."
            raise BadInput(f"{name} decides twice in one tick.", fix)
        self._decided = deciding.copy() if self._decided is None else self._decided | deciding
        if values.count:
            self._host.check_decisions(values)
            self._outbox.decide(self._order, self._extent, self._index(rows), values)

    def record(self, *, where: Any = None, **columns: object) -> None:
        """Keep values in each row's own record for this tick. Calls add up, and NaN is None."""
        rows = self._rows(where)
        if "tick" in columns:
            raise BadInput("A metric cannot be named 'tick'.", "Every row has its tick already.")
        with self._state.codec.with_any_float():
            values = values_of(columns, len(self), self._state.codec, rows)
        if values.count:
            self._outbox.keep(Use.RECORD, self._order, self._extent, self._index(rows), values)

    def subscribe(self, topic: str, *, where: Any = None) -> None:
        """Hear what is published on a topic or pattern from the next tick on."""
        self._host.change_topic(self._block, topic, self._index(self._rows(where)), True)

    def unsubscribe(self, topic: str, *, where: Any = None) -> None:
        """Undo a subscription from the next tick on."""
        self._host.change_topic(self._block, topic, self._index(self._rows(where)), False)

    async def ask_groups(
        self,
        prompt: Callable[..., str],
        schema: object = None,
        *,
        by: Mapping[str, Any],
        choices: Iterable[Any] | None = None,
        offline: Any = NO_ANSWER,
        fallback: Any = NO_ANSWER,
        samples: int = 1,
        where: Any = None,
        **options: Any,
    ) -> Any:
        """Ask the model once for each group of rows that are alike in the columns `by`.

        `prompt`, and `offline` if it is a function, get a group's values as keywords. A group
        is asked once for the whole crowd, or `samples` times, of which each row draws one.

        Returns the answers as a column, or as a dict of columns if they have fields, with an entry
        for each row in `where`. If an ask fails, so does the run, unless there is a `fallback`
        answer. `options` are model, max_tokens, timeout_s, temperature and effort.
        """
        rows = self._rows(where)
        question = GroupQuestion(prompt, schema, choices, offline, fallback, samples, options)
        drawn = self.rng.integers(samples) if samples > 1 else repeated(0, len(self))
        return await self._host.groups.ask(
            question,
            self._block,
            index=self._index(rows),
            by={name: _kept(name, it, len(self), rows) for name, it in dict(by).items()},
            drawn=drawn if rows is None else drawn[rows],
        )

    def _open(self) -> None:
        if self._over:
            raise HubbubError(
                f"The turn of {self._block.title} at tick {self.tick} is over.",
                "Use the turn that the hook was given, and await what you start.",
                "turn_over",
            )

    def _end(self) -> list[Letter]:
        """Its ordinary letters, by sender and then in the order of sending."""
        self._over = True
        return [letter for _, letter in sorted(self._letters, key=lambda item: item[0])]

    def _rows(self, where: Any) -> Array | None:
        """Positions in the columns. None stands for all of them."""
        self._open()
        return None if where is None else np.flatnonzero(mask_of(where, len(self)))

    def _index(self, rows: Array | None) -> Array:
        return self.index if rows is None else self.index[rows]

    def _numbers(self, rows: Array | None) -> Array:
        """Number a message from each of some rows, which ascend and may repeat."""
        before = self._sent
        if rows is None:
            alike = packed_whole(before)
            uniform = alike.data is None and not alike.step
            self._sent = repeated(alike.start + 1, len(self)) if uniform else before + 1
            return before
        count = np.bincount(rows, minlength=len(self))
        self._sent = before + count
        return np.asarray(before[rows] + ranks(count))

    def _post(
        self,
        rows: Array | None,
        places: Array,
        values: Values,
        kind: int,
        asked: list[Array] | None = None,
    ) -> None:
        """Send to agents of any kind. `asked` has the ticks, numbers and task ids to answer."""
        whole = Mail(self._index(rows), places, self._numbers(rows), values, (asked or [])[:2])
        for extent, chosen, index in self._outbox.directory.split(places):
            mail = whole.take(chosen)
            mail.to = index
            if extent is not None:
                self._outbox.post(Use.MAIL, self._order, self._block.crowd, extent, mail, kind)
                continue
            letters = self._write(mail, kind)
            if asked:
                for letter, tick, number, task_id in zip(
                    letters, *(column[chosen].tolist() for column in asked), strict=True
                ):
                    letter.reply_to = f"{tick}:{self._state.roster.name(letter.to)}:{number}"
                    letter.task_id = task_id

    def _write(self, mail: Mail, kind: int) -> list[Letter]:
        """Messages that ordinary agents are to read are ordinary letters."""
        bodies = mail.values.bodies(self._state.codec, self._state.roster)
        names = self._extent.names(mail.senders)
        lined_up = zip(mail.to.tolist(), names, mail.numbers.tolist(), bodies, strict=True)
        letters = [Letter(to, name, self.tick, n, body, kind) for to, name, n, body in lined_up]
        self._letters += zip(mail.senders.tolist(), letters, strict=True)
        return letters


def _kept(name: str, given: Any, count: int, rows: Array | None) -> Array:
    column = np.asarray(given)
    if column.shape != (count,):
        raise BadInput(
            f"The column {name!r} of `by` has the shape {column.shape}.",
            f"Give one value for each of the {count:,} rows.",
        )
    return column if rows is None else column[rows]
