"""A crowd's turns in a tick without their mail and their own calls, in one pass and little room."""

from collections.abc import Iterable

from hubbub.bus.batches import Use
from hubbub.bus.codec import show
from hubbub.journal.records import TickRecord
from hubbub.journal.reports.history import STEPS
from hubbub.journal.reports.turns import Turns, calls_in
from hubbub.viewer.paging import Row, runs_of


def briefs(turns: Turns, record: TickRecord, agents: Iterable[str]) -> Row:
    """Agents whose turns are alike share one of the `kinds`, and `of` says which is each one's.

    `groups` has the asks and calls that were made for several rows at once.
    """
    history, covered, rows = turns.history, record.covered, record.rows
    history.refresh()
    views = {place: covered.views[at] for place, at in covered.shown}
    woken = None if record.notes.woken is None else set(record.notes.woken)
    records, decided, kinds = record.recorded, record.decided, list[Row]()
    names, of, known = [], [], dict[object, int]()
    has_records = len(records) > 0
    for name in agents:
        place = history.roster.find(name)
        profile = history.profile(place)
        is_row = profile is not None and profile.is_rows
        asleep = None
        if not history.is_present(place, (record.tick, STEPS)):
            asleep = "not in the world"
        elif woken is not None and not (rows.is_woken(name) if is_row else place in woken):
            asleep = "not woken"
        decision, own = decided.get(name), records.get(name) if has_records else None
        if not asleep and profile and profile.reactive and decision is None and own is None:
            continue  # Only its mail could tell whether it ran.
        view = (is_row and rows.body(Use.VIEW, name)) or views.get(place, covered.view)
        groups = rows.groups(name) if record.notes.groups else []
        role = profile and profile.role
        key = (role, asleep, view, repr((decision, own, groups)))
        if key not in known:
            known[key] = len(kinds)
            kinds.append(
                {"role": role, "awake": not asleep, "why_asleep": asleep, "groups": groups}
                | {"view": None if asleep or view is None else show(view, record.fields)}
                | {"decision": record.decision(name), "record": own}
            )
        names.append(name)
        of.append(known[key])
    groups = list(dict.fromkeys(group for it in kinds for group in it["groups"]))
    asked = {group: _asked(turns, record, group) for group in groups}
    return {"agents": runs_of(names), "of": of, "kinds": kinds, "groups": asked}


def with_more(turns: Turns, record: TickRecord) -> list[str]:
    """Those whose turns hold more than a brief does, their mail apart."""
    notes, calls = record.notes, turns.folder.call_rows.keys(turns.episode, record.tick)
    names = [
        *(key[2] for key in calls),
        *(it.agent for it in notes.asks),
        *(it.agent for it in notes.recalls),
        *(it[1] for it in notes.failures),
        *(it[0] for it in notes.rejections),
        *(name for it in record.covered.more.meetings for name in it.members),
    ]
    # The arbiter's place is -1, and a group's name has none.
    return [name for name in dict.fromkeys(names) if record.roster.get(name) not in (None, -1)]


def _asked(turns: Turns, record: TickRecord, group: str) -> Row:
    asks = (it for it in record.notes.asks if it.agent == group)
    return {
        "calls": calls_in(turns.folder, turns.episode, record.tick, group),
        "asks": [{"source": it.source, "prompt": it.prompt, "answer": it.answer} for it in asks],
    }
