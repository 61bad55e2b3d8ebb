"""Who talked to whom. A large roster is cut into groups, and a long run is sampled."""

from collections import Counter
from collections.abc import Iterable

from hubbub.bus.batches import MAIL
from hubbub.bus.roster import Roster
from hubbub.journal.reader import RunFolder
from hubbub.journal.records import TickRecord
from hubbub.viewer.paging import Row

MAX_AGENTS = 40
GROUPS = 24
MAX_TOPICS = 8
_TICKS = 500
_MESSAGES = 100_000


def sample(folder: RunFolder, episode: int) -> tuple[list[int], int]:
    """Evenly spread ticks that have messages, and how many ticks have any."""
    rows = folder.tick_rows.with_messages(episode)
    messages = max(1, sum(row[1] for row in rows))
    count = min(len(rows), _TICKS, max(1, len(rows) * _MESSAGES // messages))
    return [rows[(2 * i + 1) * len(rows) // (2 * count)][0] for i in range(count)], len(rows)


def graph(roster: Roster, records: Iterable[TickRecord]) -> Row:
    everyone = roster.base + len(roster.spawned)
    size = 1 if everyone <= MAX_AGENTS else -(-everyone // GROUPS)

    def node(place: int | None) -> str:
        return "arbiter" if place is None or place < 0 else f"agent:{place - place % size}"

    pairs: Counter[tuple[int, int | str]] = Counter()
    for record in records:
        pairs.update(
            ((roster.get(it.sender) or 0) // size, it.topic or it.to // size)
            for part in MAIL
            for it in record.letters_of(part)
        )
        for minutes in record.covered.more.meetings:
            groups = {name: (roster.get(name) or 0) // size for name in minutes.members}
            for line in minutes.lines:
                hearers = (group for name, group in groups.items() if name != line.sender)
                pairs.update((groups[line.sender], group) for group in hearers)
    heard: Counter[str] = Counter()
    for (_, to), count in pairs.items():
        if isinstance(to, str):
            heard[to] += count
    topics = sorted(topic for topic, _ in heard.most_common(MAX_TOPICS))
    edges: Counter[tuple[str, str]] = Counter()
    for (sender, to), count in pairs.items():
        if isinstance(to, str):
            edges[node(sender * size), f"topic:{to}" if to in topics else "topics"] += count
        else:
            edges[node(sender * size), node(to * size)] += count

    nodes = [_agents(roster, at, min(everyone, at + size)) for at in range(0, everyone, size)]
    nodes.append({"id": "arbiter", "type": "arbiter", "name": "arbiter"})
    nodes += [{"id": f"topic:{topic}", "type": "topic", "name": topic} for topic in topics]
    if rest := len(heard) - len(topics):
        nodes.append({"id": "topics", "type": "topic", "name": f"{rest:,} more"})
    return {
        "nodes": nodes,
        "edges": [{"from": a, "to": b, "count": count} for (a, b), count in edges.items()],
    }


def _agents(roster: Roster, first: int, end: int) -> Row:
    node = {"id": f"agent:{first}", "type": "agent", "name": roster.name(first)}
    if end - first == 1:
        return node
    return node | {"type": "group", "last": roster.name(end - 1), "size": end - first}
