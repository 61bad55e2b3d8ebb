"""`survey`: questions put to a run's agents afterwards, at any past moment."""

from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Unpack

from hubbub.actors.agent import Agent
from hubbub.actors.asking.ask import NO_ANSWER
from hubbub.actors.asking.ladder import models_for
from hubbub.actors.hosting.state import AgentSlot, seed_of
from hubbub.bus.message import ARBITER
from hubbub.errors import BadInput, UnknownAgent
from hubbub.journal.manifest import Asking, Segment, segment_at
from hubbub.journal.reader import Episode, RunFolder
from hubbub.journal.reports.tables import keys_of
from hubbub.runtime.commands.audit import audit
from hubbub.runtime.loading.scenarios import ScenarioLike
from hubbub.runtime.session.session import complete
from hubbub.runtime.settings import Config, PathName
from hubbub.settings.options import Options
from hubbub.studies.asking import Question, json_schema, label_of
from hubbub.studies.findings import Findings, FindingsBuilder
from hubbub.studies.inquiry import AskGroup, Inquiry, Studied, digest_of, place_of, sources_of
from hubbub.studies.measures import categories_of, check_free, numbers_in
from hubbub.studies.references import NoReference, reference_to, resolved
from hubbub.studies.respondents import Respondent, replay_to

MAX_QUESTIONS = 1000
RECALL = 20

_ONLY = "answer"
_COLUMNS = ["episode", "condition", "seed", "at", "agent", "question", "answer", "error", "model"]


def survey(
    folder: Studied,
    questions: str | Question | Sequence[str] | Mapping[str, str | Question],
    schema: Any = None,
    *,
    choices: Iterable[Any] | None = None,
    offline: Any = NO_ANSWER,
    at: int | Iterable[int] | None = None,
    agents: str | Iterable[str] | None = None,
    name: str | None = None,
    episode: str | None = None,
    context: str | None = None,
    recall: int = RECALL,
    out: PathName | None = None,
    scenario: ScenarioLike | None = None,
    **options: Unpack[Options],
) -> Findings:
    """Ask the agents of a run or a sweep, as they were after `at` ticks: by default, at the end.

    Each answers from its system prompt, its contexts or the one named `context`, its `briefing()`
    and the `recall` items of its `Memory` that bear most on the question. `schema`, `choices` and
    `offline` hold for every question that is given as text. With a `name`, the mean answers join a
    sweep's measures.

    The folder's record is only read, and an answer that is on record is never paid for again.
    """
    folder, episode = place_of(folder, episode)
    asked = _questions(questions, Question("?", schema, _listed(choices), offline))
    moments, names = moments_of(at), None if agents is None else _names(agents)
    if isinstance(recall, bool) or not isinstance(recall, int) or recall < 0:
        raise BadInput(f"recall cannot be {recall!r:.60}.", "Give a whole number, 0 or more.")
    ready = {key: replace(it, schema=resolved(it.schema)) for key, it in asked.items()}
    wording = [[key, it.text, json_schema(it)] for key, it in ready.items()]
    rest = {"at": moments, "agents": names, "name": name, "episode": episode}
    call = _written(asked, rest | {"context": context, "recall": recall})
    with RunFolder(folder) as parent:
        notes: list[str] = []
        sources = sources_of(parent, episode, notes)
        called = digest_of(wording)[:12] if name is None else name
        inquiry = Inquiry(parent, "survey", called, out, options, call)
        if name is not None:
            check_free(name, inquiry, sources)
        plan = SurveyPlan(inquiry, ready, names, context, recall, scenario)
        groups, ending = complete(inquiry.run(plan.groups(sources, moments, notes)))
        builder = FindingsBuilder(inquiry, groups, notes)
        for group in groups:
            suffix = f"@{group.keys['at']}" if moments and len(moments) > 1 else ""
            _gather(builder, group, ready, name, suffix)
        joins = name is not None
        return builder.findings(ending, _COLUMNS, averaged=True, of_all=not episode, joins=joins)


@dataclass
class SurveyPlan:
    """Who is asked what. With no `names`, everyone who is in the world at the moment."""

    inquiry: Inquiry
    questions: dict[str, Question]
    names: list[str] | None
    context: str | None
    recall: int
    scenario: ScenarioLike | None

    async def groups(
        self, sources: list[Episode], moments: list[int] | None, notes: list[str]
    ) -> AsyncIterator[AskGroup]:
        parent = self.inquiry.parent
        self.check(sources, moments, notes)
        asked = absent = blank = 0
        for source, keys in zip(sources, keys_of(parent, sources), strict=True):
            reached = [it for it in moments or [source.ticks] if it <= source.ticks]
            for at, found in (await self.respondents(source, reached)).items():
                absent += len(self.names or found) - len(found)
                blank += sum(it.is_blank for it in found.values()) if at else 0
                asked += len(found)
                if found:
                    yield self.group(source, keys | {"at": at}, found)
        if not asked:
            fix = "Choose other agents or another moment. Rows of an array crowd cannot be asked."
            raise BadInput(f"In {parent.path}, there is nobody to ask then.", fix, "unknown_agent")
        if absent:
            notes.append(f"Agents that were not in the world at a moment asked: {absent:,}.")
        if blank:
            notes.append(
                "Agents that had no context, Memory or briefing(), so that their model knew "
                f"nothing of the run: {blank:,}."
            )

    async def respondents(
        self, source: Episode, moments: list[int]
    ) -> dict[int, dict[str, Respondent]]:
        found: dict[int, dict[str, Respondent]] = {}
        wanted = None if self.names is None else set(self.names)

        def look(at: int, slots: list[AgentSlot]) -> None:
            if at == moments[-1]:
                _check_context(self.context, slots, at)
            found[at] = {
                slot.name: Respondent(
                    slot, self.questions, context=self.context, recall=self.recall
                )
                for slot in slots
                if wanted is None or slot.name in wanted
            }

        if moments:
            parent, config = self.inquiry.parent, self.inquiry.config
            audit(parent, source, pages=False)
            await replay_to(parent, source, moments, config, self.scenario, look)
        return found

    def group(
        self, source: Episode, keys: dict[str, Any], found: Mapping[str, Respondent]
    ) -> AskGroup:
        config = self.inquiry.config
        segment, details = _segment(source, keys["at"], config), {}
        for name, respondent in found.items():
            if "model" in config.given:  # It answers for those that name their own, too.
                respondent.model = None
            ladder = models_for(name, respondent.model, segment)
            details[name] = {"model": ", ".join(map(label_of, ladder))}
        wording = [[key, it.text, json_schema(it)] for key, it in self.questions.items()]
        fingerprint = digest_of(wording, {name: it.fingerprint for name, it in found.items()})
        return AskGroup(source, keys, segment, dict[str, Agent](found), fingerprint, details)

    def check(self, sources: list[Episode], moments: list[int] | None, notes: list[str]) -> None:
        parent, longest = self.inquiry.parent, max(it.ticks for it in sources)
        parent.check()
        if moments and moments[-1] > longest:
            message = f"{parent.path} cannot be asked after {moments[-1]:,} ticks."
            raise BadInput(message, f"Give a number of ticks from 0 to {longest}.", "unknown_tick")
        if moments and (short := sum(it.ticks < moments[-1] for it in sources)):
            notes.append(f"{short:,} episodes ended before a moment asked, and are left out of it.")
        unknown = list(self.names or ())
        for source in sources:
            roster = parent.roster(source.number)
            if not (unknown := [it for it in unknown if it == ARBITER or roster.get(it) is None]):
                return
        try:
            roster.find(unknown[0])
        except UnknownAgent as error:
            raise BadInput(error.message, error.fix, error.code) from None
        raise BadInput("The arbiter is not one of the agents.", "Leave 'arbiter' out.")


def _check_context(name: str | None, slots: list[AgentSlot], at: int) -> None:
    """A misspelt name would buy answers from agents who seem to have forgotten everything."""
    known = dict.fromkeys(it for slot in slots for it in slot.contexts or ())
    if name not in (None, "main", *known):
        fix = f"Leave it out, or give one of: {', '.join(known or ['main']):.300}."
        raise BadInput(f"After {at:,} ticks, no agent has a context named {name!r:.80}.", fix)


def _gather(
    builder: FindingsBuilder,
    group: AskGroup,
    questions: dict[str, Question],
    name: str | None,
    suffix: str,
) -> None:
    alone = list(questions) == [_ONLY]
    measures = {
        key: (key if name is None else name if alone else f"{name}.{key}") + suffix
        for key in questions
    }
    categories = {key: categories_of(it, measures[key]) for key, it in questions.items()}
    for agent, details in group.details.items():
        for key, measure in measures.items():
            if (answered := group.answers(agent, key)) is not None:
                row = group.keys | {"agent": agent, "question": key} | answered | details
                builder.add(row, measure, numbers_in(row["answer"], measure, categories[key]))


def _segment(source: Episode, at: int, config: Config) -> Segment:
    """The episode's own models and settings at that moment, unless the caller gives others."""
    then = segment_at(source.plan.segments, max(0, at - 1))
    now = config.segment(0, seed_of(then.seed, "survey", at) >> 1)
    asking = {it: getattr(now.asking, it) for it in Asking.model_fields if it in config.given}
    models = {it: getattr(then, it) for it in ("model", "models") if it not in config.given}
    changes = {"asking": then.asking.model_copy(update=asking), "play": []}
    return now.model_copy(update=models | changes)


def _questions(given: Any, default: Question) -> dict[str, Question]:
    if isinstance(given, str | Question):
        given = {_ONLY: given}
    elif isinstance(given, list | tuple):
        given = {f"q{number}": it for number, it in enumerate(given, 1)}
    if not isinstance(given, Mapping) or not 0 < len(given) <= MAX_QUESTIONS:
        fix = f"Give one as text, or a mapping of names to 1 to {MAX_QUESTIONS:,} questions."
        raise BadInput(f"The questions cannot be {given!r:.80}.", fix)
    return {
        str(key): it if isinstance(it, Question) else replace(default, text=it)
        for key, it in given.items()
    }


def _listed(choices: Any) -> Any:
    """An iterator would be used up by the first agent. An ask judges whatever else this is."""
    is_once = isinstance(choices, Iterable) and not isinstance(choices, str | set | frozenset)
    return list(choices) if is_once else choices


def moments_of(at: Any) -> list[int] | None:
    if at is None:
        return None
    listed = list(at) if isinstance(at, Iterable) and not isinstance(at, str) else [at]
    if not listed or any(
        type(it) is bool or not isinstance(it, Integral) or int(it) < 0 for it in listed
    ):
        fix = "Give a number of ticks, 0 or more, or a list of them. Leave it out for the end."
        raise BadInput(f"A survey cannot be at {at!r:.80}.", fix, "unknown_tick")
    return sorted(set(map(int, listed)))


def _names(agents: Any) -> list[str]:
    listed = list(agents) if isinstance(agents, Iterable) else [agents]
    listed = [agents] if isinstance(agents, str) else listed
    if not listed or not all(isinstance(name, str) for name in listed):
        raise BadInput(f"The agents cannot be {agents!r:.80}.", "Give a list of their names.")
    return list(dict.fromkeys(map(str.__str__, listed)))


def _written(questions: dict[str, Question], rest: dict[str, Any]) -> dict[str, Any] | None:
    """The call as JSON data, if it can be."""
    written = {}
    try:
        for key, it in questions.items():
            plain = all(type(one) in (str, int, float, bool) for one in it.choices or ())
            if it.offline is not NO_ANSWER or not plain or isinstance(it.choices, set | frozenset):
                raise NoReference
            choices = it.choices and list(it.choices)
            written[key] = {"text": it.text, "schema": reference_to(it.schema), "choices": choices}
    except NoReference:
        return None
    return rest | {"questions": written}
