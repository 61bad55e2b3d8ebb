"""Agents as they were at a past moment: found by replaying the run, which costs nothing."""

import copy
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from types import FunctionType, MemberDescriptorType, ModuleType
from typing import Any, cast

from msgspec import structs

from hubbub.actors.agent import Agent
from hubbub.actors.asking.ask import NO_ANSWER
from hubbub.actors.asking.context import ContextEntry, in_words
from hubbub.actors.failure import clean, describe
from hubbub.actors.hosting.host import Host
from hubbub.actors.hosting.state import AgentSlot
from hubbub.actors.protocol import EpisodeStatus
from hubbub.actors.turn import Turn
from hubbub.errors import BadInput, Divergence, HubbubError
from hubbub.journal.reader import Episode, RunFolder
from hubbub.journal.ticks import TickRow
from hubbub.memory import Memory, as_lines
from hubbub.runtime.commands.kept_data import same_data
from hubbub.runtime.commands.rederiving import alone, is_same_course
from hubbub.runtime.commands.reviving import revive
from hubbub.runtime.commands.world_runner import WorldRunner
from hubbub.runtime.loading.scenarios import ScenarioLike
from hubbub.runtime.loop.episode_spec import EpisodeSpec
from hubbub.runtime.loop.tick_loop import TickLoop
from hubbub.runtime.session.session import Session
from hubbub.runtime.settings import Config
from hubbub.studies.asking import Answered, Answerer, Question

# How far inside an agent's attributes a Memory is looked for.
_DEPTH = 5
_NOT_SEARCHED = (Memory, type, ModuleType, FunctionType)
_PLAIN = frozenset({str, int, float, bool, bytes, type(None)})

Look = Callable[[int, list[AgentSlot]], None]


class Respondent(Answerer):
    """All that an agent knew, and none of its hooks or tools: a question can have no effect."""

    def __init__(
        self, slot: AgentSlot, questions: dict[str, Question], *, context: str | None, recall: int
    ) -> None:
        agent = slot.agent
        self.system, self.model = str(agent.system or ""), agent.model
        self.context_tokens, self.summarize = agent.context_tokens, agent.summarize
        self.entries = list(map(_without_tools, _entries_of(slot, context)))
        self.memories = copy.deepcopy(_memories_in(agent) if recall else [])
        self.known = clean(str(_users(slot, "briefing", lambda: _briefing(agent)) or ""))
        self.questions = {name: _for_agent(it, slot) for name, it in questions.items()}
        self._recall = recall

    @property
    def is_blank(self) -> bool:
        """Whether a model would be asked that is shown nothing of the run."""
        has_rules = all(it.offline is not NO_ANSWER for it in self.questions.values())
        return not (self.entries or self.known or any(self.memories) or has_rules)

    @property
    def fingerprint(self) -> object:
        said = [list(entry.entries()) for entry in self.entries]
        memories = [
            [{k: v for k, v in vars(it).items() if k[0] != "_"}, list(it)] for it in self.memories
        ]
        rules = [it.offline for it in self.questions.values() if it.offline is not NO_ANSWER]
        asking = self.system, self.model, self.context_tokens, self.summarize, self._recall
        return asking, said, memories, self.known, rules

    async def step(self, turn: Turn[Any, Any]) -> dict[str, Answered]:
        turn._context("main").extend(self.entries)
        return await super().step(turn)

    async def _prompt(self, turn: Turn[Any, Any], question: Question) -> str:
        # These words enter requests. With others, a survey that is asked again is paid for again.
        parts = [self.known] if self.known else []
        for memory in self.memories:
            if found := await memory.recall(turn, question.text, k=self._recall):
                parts.append(f"You remember:\n{as_lines(found)}")
        return "\n\n".join([*parts, question.text])


class _PausingReplay(WorldRunner):
    """Plays inline, stopping at each moment."""

    def __init__(self, session: Session, spec: EpisodeSpec, moments: Sequence[int], look: Look):
        super().__init__(session, spec)
        self._moments, self._look = moments, look

    async def _run_loop(self, tick_loop: TickLoop, chore: object = None) -> EpisodeStatus:
        await tick_loop.start()
        for at in self._moments:
            status = await tick_loop.run(at)
            if status.ticks < at:
                raise Divergence(f"The world now ends after {status.ticks:,} ticks.")
            hosts = cast(list[Host], await tick_loop.settled_hosts())
            self._look(at, [slot for host in hosts for slot in host.slots()])
        return status


async def replay_to(
    folder: RunFolder,
    episode: Episode,
    moments: Sequence[int],
    config: Config,
    scenario: ScenarioLike | None,
    look: Look,
) -> None:
    """Replay an episode, and call `look` with the agents after each of these numbers of ticks.

    The code may have gained measures and briefings since the run, and nothing else.
    """
    config, files = alone(config), folder.data_file_rows.of(episode.number)
    with same_data(folder, files, episode.plan.code, scenario, "use_copy"):
        spec = revive(folder, episode, config, scenario, None)
        async with Session(folder, config) as session:
            strictly = session.driver.recorder.compare

            def compare(number: int, row: TickRow) -> None:
                if not is_same_course(folder, number, row):
                    strictly(number, row)

            session.driver.recorder.compare = compare
            ended = await session.supervise(_PausingReplay(session, spec, moments, look).play())
    if isinstance(ended, HubbubError) and ended.code in ("divergence", "arbiter_error"):
        raise BadInput(
            f"Today's code does not replay {folder.path}, so its agents cannot be asked. "
            f"{ended.message}\n",
            "Undo the change, or pass the old code as the scenario: source/ has it.",
            "source_changed",
        )
    if isinstance(ended, HubbubError):
        raise ended


def _for_agent(question: Question, slot: AgentSlot) -> Question:
    if not callable(question.offline):
        return question
    answer = _users(slot, "offline answer", lambda: question.offline(slot.agent))
    return replace(question, offline=copy.deepcopy(answer))


def _users(slot: AgentSlot, what: str, function: Callable[[], Any]) -> Any:
    try:
        return function()
    except Exception as error:
        failure = describe(error)
        message = f"The {what} of {slot.name} raised {failure}\n{failure.traceback}".rstrip()
        raise BadInput(message, "Mend it, and ask again.", "scenario_error") from None


def _briefing(agent: Agent) -> object:
    """It may also be a property or a plain attribute, as `system` may."""
    briefing: object = agent.briefing
    return briefing() if callable(briefing) else briefing


def _entries_of(slot: AgentSlot, context: str | None) -> list[ContextEntry]:
    """With no name, every context. The main one is last, and so the last to be trimmed."""
    contexts = slot.contexts or {}
    names = sorted(contexts, key=lambda it: (it == "main", it)) if context is None else [context]
    return [entry for name in names for entry in contexts.get(name, ())]


def _without_tools(entry: ContextEntry) -> ContextEntry:
    """A server refuses a history of tool calls in a request that has no tools."""
    if not entry.tool_exchanges:
        return entry
    used = in_words([ContextEntry("", None, 0, entry.tool_exchanges)])
    return structs.replace(entry, prompt=f"{entry.prompt}\n{used}", tool_exchanges=())


def _memories_in(agent: Agent) -> list[Memory]:
    """Those among its attributes, and among the objects and containers that they hold."""
    found, seen, level = list[Memory](), {id(agent)}, list[object]([agent])
    for _ in range(_DEPTH):
        inner = (it for thing in level for it in _parts_of(thing) if type(it) not in _PLAIN)
        fresh = {id(it): it for it in inner if id(it) not in seen}
        seen.update(fresh)
        found += [it for it in fresh.values() if isinstance(it, Memory)]
        level = [it for it in fresh.values() if not isinstance(it, _NOT_SEARCHED)]
    return found


def _parts_of(thing: object) -> Iterable[object]:
    if isinstance(thing, dict):
        return thing.values()
    if isinstance(thing, list | tuple | deque):
        return thing
    slots = (it for cls in type(thing).__mro__ for it in vars(cls).values())
    names = [it.__name__ for it in slots if isinstance(it, MemberDescriptorType)]
    return [*getattr(thing, "__dict__", {}).values(), *(getattr(thing, it, None) for it in names)]
