"""The spending cap, and the account of every attempt at a model."""

import asyncio
from bisect import bisect_right
from dataclasses import dataclass, replace
from functools import partial

from hubbub.actors.protocol import Key
from hubbub.errors import BadInput, Pause
from hubbub.journal.events import Events
from hubbub.journal.writer import Journal
from hubbub.models.prices import Prices
from hubbub.models.protocol import Tokens
from hubbub.runtime.driver.catalog import Catalog
from hubbub.runtime.pacing.sharing import SharedAccount, joined
from hubbub.runtime.settings import CUSTOM, specs_of
from hubbub.settings.definition import Settings

# How long a resumed run gets to ask again for the calls that are in a submitted batch.
_CLAIM_S = 2.0


def dollars(usd: float) -> str:
    """Cents, or three significant digits of less than a dollar."""
    if usd >= 1 or usd <= 0:
        return f"${max(0, usd):,.2f}"
    whole, _, fraction = f"{float(f'{usd:.3g}'):.10f}".partition(".")
    return f"${whole}.{fraction.rstrip('0'):0<2}"


@dataclass
class Ticket:
    """One attempt's reservation."""

    id: int
    model: str
    reserved_usd: float
    batch: bool = False
    worst_input: int | None = None


class Ledger:
    def __init__(self, journal: Journal, settings: Settings, events: Events) -> None:
        self._journal, self._budget_usd, self._events = journal, settings.budget_usd, events
        self.prices = Prices(settings.prices)
        self.models = Catalog(self.prices, specs_of(settings))
        """Every other method takes a model's label from here."""
        self._price_earlier_calls()
        usage = journal.usage()
        self.cost_usd: float = usage["cost_usd"]
        self.calls: int = usage["calls"]
        self.unpriced_calls: int = usage.get("unpriced_calls", 0)
        self._unconfirmed_usd: float = usage["unconfirmed_usd"]
        self._open: dict[int, Ticket] = {}
        self._open_usd = 0.0
        self._proven: set[str] = set()
        """The models that have answered this command, and so have shown how they are billed."""
        self._probe: int | None = None
        """The ticket of the one call that may be in flight to any other model."""
        self._settled = asyncio.Event()
        self._unclaimed = journal.ledger_rows.open_count()
        self._surcharges = journal.ledger_rows.surcharges()
        """For each model that has answered, its dearest call that passed its worst case, or 0."""
        self._priced: set[str] = set()
        self._loading: dict[str, asyncio.Future[bool]] = {}
        self._shared = None if (limits := joined()) is None else SharedAccount(limits)

    def has_answered(self, model: str) -> bool:
        """In this command or an earlier one."""
        return model in self._surcharges

    def check_priced(self, model: str) -> None:
        capped = self._budget_usd is not None or (self._shared and self._shared.capped)
        if capped and not self.prices.known(model):
            raise BadInput(
                f"A spending cap cannot be held on {model}, which has no known price.",
                "Give its USD per million tokens with "
                f"--price {model.removeprefix(CUSTOM)}=INPUT,OUTPUT.",
                "unpriced_model",
            )

    async def load_price(self, model: str) -> None:
        """The table loads slowly, so in a thread. Those who wait for it keep their order."""
        if model in self._priced:
            return
        if not model.startswith(CUSTOM):
            if model not in self._loading:
                loop = asyncio.get_running_loop()
                self._loading[model] = loop.run_in_executor(None, self.prices.known, model)
            await asyncio.shield(self._loading[model])
        self.check_priced(model)
        self._priced.add(model)

    async def room_for(
        self, model: str, worst: Tokens, *, batch: bool = False, least: Tokens | None = None
    ) -> float:
        """Wait until the worst case fits under the cap. `reserve` it before the next await.

        A call that can be held to less, down to `least`, gets all that is left once it is alone.
        """
        if self._shared is None:
            return await self._own_room_for(model, worst, batch, least)
        own_room = partial(self._own_room_for, model, worst, batch, least)
        least_usd = None if least is None else self._worth(model, least)
        return await self._shared.room_for(model, own_room, least_usd, batch)

    async def _own_room_for(
        self, model: str, worst: Tokens, batch: bool, least: Tokens | None
    ) -> float:
        patient = True
        while True:
            usd = self._worth(model, worst, batch)
            if self._budget_usd is None or not usd:
                return usd
            left = self._budget_usd - self.cost_usd - self._unconfirmed_usd
            may_go = batch or model in self._proven or self._probe is None
            if may_go and self._open_usd + usd <= left:
                return usd
            if self._open:
                await self._settled.wait()
            elif self._unclaimed and patient:
                patient = False
                await asyncio.sleep(_CLAIM_S)
            elif least and (usd := self._worth(model, least)) <= left:
                return left
            else:
                raise self._spent(model, f"could cost up to {dollars(usd)}")

    def input_for(self, model: str, worst: Tokens, usd: float) -> int | None:
        """The most input that `usd` pays for, or None if it covers the worst case."""
        if self._worth(model, worst) <= usd:
            return None
        counts = range(worst.input)
        return (
            bisect_right(counts, usd, key=lambda n: self._worth(model, replace(worst, input=n))) - 1
        )

    def ran_out(self, model: str) -> Pause:
        """For a call that was held to what was left, and needed more."""
        if self._budget_usd is None:
            message = f"A call to {model} needs more than the monthly budget has left."
            return Pause(message, "Resume it next month, or under a higher cap.", "monthly_budget")
        return self._spent(model, "has sdk_options and needs more. Its loop will start again")

    def _worth(self, model: str, tokens: Tokens, batch: bool = False) -> float:
        return self.prices.ceiling(model, tokens, batch=batch) + self._surcharges.get(model, 0.0)

    def reserve(self, key: Key, model: str, usd: float, *, batch: bool = False) -> Ticket:
        ticket = Ticket(self._journal.ledger_rows.reserve(key, model, usd), model, usd, batch)
        if usd and not batch and model not in self._proven:
            self._probe = ticket.id
        self._hold(ticket)
        if self._shared is not None and usd:
            self._shared.take(ticket.id)
        return ticket

    def claim(self, ticket: Ticket) -> None:
        """Count on a reservation that an earlier command left in a batch to be settled."""
        if ticket.id not in self._open:
            self._unclaimed -= 1
            self._unconfirmed_usd -= ticket.reserved_usd
            self._hold(ticket)

    def settle(
        self, ticket: Ticket, tokens: Tokens | None, *, answered: bool = False
    ) -> float | None:
        """Returns the cost, or None for what a model with no price has billed.

        Without `tokens` the attempt may have been billed, and its worst case stays charged.
        """
        del self._open[ticket.id]
        if self._probe == ticket.id:
            self._probe = None
        self._open_usd = self._open_usd - ticket.reserved_usd if self._open else 0.0
        self._settled.set()
        self._settled = asyncio.Event()
        usd = ticket.reserved_usd
        if tokens is not None:
            usd = self.prices.cost(ticket.model, tokens, batch=ticket.batch)
            if answered:
                self.calls += 1
                self._learn(ticket, tokens, usd)
        if self._shared is not None:
            self._shared.settle(
                ticket.id, usd, self._surcharges[ticket.model] if answered else None
            )
        if tokens is None:
            self._unconfirmed_usd += ticket.reserved_usd
            if not self._journal.broken:
                self._journal.ledger_rows.mark_unknown(ticket.id)
            return 0.0
        self.cost_usd += usd
        is_billed = answered or tokens != Tokens()
        known = None if is_billed and not self.prices.known(ticket.model) else usd
        self.unpriced_calls += known is None
        saved = self.prices.saved(ticket.model, tokens, batch=ticket.batch)
        self._journal.ledger_rows.settle(
            ticket.id, tokens, answered=answered, cost_usd=known, saved_usd=saved
        )
        return known

    def _price_earlier_calls(self) -> None:
        """A cap covers the folder's whole life, also if it and the price come with a resume."""
        if costs := [
            (id_, self.prices.cost(model, tokens, batch=batch))
            for id_, model, tokens, batch in self._journal.ledger_rows.unpriced()
            if self.prices.known(model)
        ]:
            self._journal.ledger_rows.set_costs(costs)

    def _hold(self, ticket: Ticket) -> None:
        self._open[ticket.id] = ticket
        self._open_usd += ticket.reserved_usd

    def _learn(self, ticket: Ticket, tokens: Tokens, usd: float) -> None:
        """A proxy may add to prompts, and a server may ignore `max_tokens`."""
        before = self._surcharges.setdefault(ticket.model, 0.0)
        self._proven.add(ticket.model)
        if ticket.worst_input is not None and tokens.input > ticket.worst_input:
            # A short reply can hide the padding within the worst case, and the next may be long.
            padded = self.prices.ceiling(ticket.model, Tokens(tokens.input), batch=ticket.batch)
            self._surcharges[ticket.model] = max(before, padded)
        if usd > ticket.reserved_usd + 1e-9:
            self._surcharges[ticket.model] = max(self._surcharges[ticket.model], usd)
            if not before and self._budget_usd is not None:
                message = (
                    f"{ticket.model} billed {dollars(usd)} for a call whose worst case was "
                    f"{dollars(ticket.reserved_usd)}. Later calls reserve that much more."
                )
                self._events.emit("log", level="warning", message=message)

    def _spent(self, model: str, needs: str) -> Pause:
        assert self._budget_usd is not None
        unsure = self._unconfirmed_usd
        left = self._budget_usd - self.cost_usd - unsure
        return Pause(
            f"The budget of {dollars(self._budget_usd)} has {dollars(left)} left, and the next "
            f"call to {model} {needs}."
            + (f" Calls that broke off hold {dollars(unsure)}." if unsure > 1e-9 else ""),
            f"Go on with: hubbub resume {self._journal.path} --budget-usd MORE",
            "budget",
        )
