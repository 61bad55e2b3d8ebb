"""The pipeline, the fan-out, the router and the review loop."""

import copy
from collections.abc import Callable, Iterable, Mapping
from enum import Enum
from typing import Any

from hubbub import BadInput, Turn
from hubbub.extending import to_text
from hubbub.teams.checks import TaskFailed, as_prompt, called, conform, count
from hubbub.teams.members import MemberLike, Members, member_of
from hubbub.teams.payloads import Draft, Gathered, Reviewed, Verdict
from hubbub.teams.team import Assignment, Done, OpenTask, Team
from hubbub.teams.workers import Worker


class Pipeline(Team):
    """Each stage's result is the next one's task. The first failure ends the task.

    A stage that is switched off is skipped.
    """

    def __init__(self, stages: Members, *, description: str = "") -> None:
        super().__init__(stages, description)
        first = next(member._chain[0] for member in self._members.values() if member._chain)
        self.accepts = first._post.accepts

    async def _advance(self, job: OpenTask, turn: Turn[Any, Any]) -> list[Assignment] | Done:
        stages = self._enabled()
        value = job.assignments[0].value() if job.step else job.task
        if job.step == len(stages):
            return Done(value)
        return [Assignment(stages[job.step], value, job.draft)]


class FanOut(Team):
    """All members work at once. The result is a `Gathered`, or what `merge` makes of that.

    The task fails only if fewer than `quorum` succeed. With `wait_for_all=False` it goes on in the
    tick that brings the quorum. Every member gets the whole task, unless `split(task)` gives each
    its own by name, or a list of parts, which are dealt out in turn and gathered by number.
    """

    def __init__(
        self,
        members: Members,
        *,
        quorum: int = 1,
        wait_for_all: bool = True,
        split: Callable[[Any], Any] | None = None,
        merge: "MemberLike | None" = None,
        description: str = "",
    ) -> None:
        super().__init__(members, description)
        self._quorum, self._wait_for_all = count(quorum, "quorum", 0), wait_for_all
        self._split, self._merges = _function(split, "split"), False
        enabled = sum(bool(member._chain) for member in self._members.values())
        if split is None and quorum > enabled:
            raise BadInput(f"{enabled} members cannot make a quorum of {quorum}.", "Lower it.")
        if merge is not None:
            if "merge" in self._members:
                raise BadInput("A member is named 'merge', as the merging one is.", "Rename it.")
            self._members["merge"] = member = member_of(merge)
            self._merges = bool(member._chain)
            self._sees_original |= any(it._post.sees_original for it in member._chain)
            self._revises |= any(it._post.revises for it in member._chain)

    def _enabled(self) -> list[str]:
        return [name for name in super()._enabled() if not (self._merges and name == "merge")]

    def _is_ready(self, job: OpenTask) -> bool:
        if job.step == 1 and not self._wait_for_all:
            good = sum(it.done and it.error is None for it in job.assignments)
            if good >= max(1, self._quorum):
                return True
        return super()._is_ready(job)

    async def _advance(self, job: OpenTask, turn: Turn[Any, Any]) -> list[Assignment] | Done:
        if job.step == 0:
            return await self._deal(job)
        if job.step == 2:
            return Done(job.assignments[0].value())
        gathered = Gathered({}, {})
        for key, it in zip(job.notes, job.assignments, strict=True):
            if it.done and it.error is None:
                gathered.results[key] = it.result
            else:
                gathered.errors[key] = it.error or "The quorum was reached without it."
        if len(gathered.results) < self._quorum:
            counts = f"{len(gathered.results)} of {len(job.notes)} succeeded"
            told = [f"{key}: {error}" for key, error in gathered.errors.items()]
            raise TaskFailed(" ".join([f"{counts}, and the quorum is {self._quorum}.", *told]))
        return [Assignment("merge", gathered, job.draft)] if self._merges else Done(gathered)

    async def _deal(self, job: OpenTask) -> list[Assignment]:
        names = self._enabled()
        parts = await called(self._split, job.task) if self._split else None
        if self._split is None or isinstance(parts, Mapping):
            parts = dict.fromkeys(names, job.task) if parts is None else parts
            order = {name: place for place, name in enumerate(names)}
            job.notes = sorted(parts, key=lambda name: order.get(name, len(order)))
            return [Assignment(name, parts[name], job.draft) for name in job.notes]
        if isinstance(parts, str | bytes | set | frozenset) or not isinstance(parts, Iterable):
            raise TaskFailed(f"split gave a {type(parts).__name__}, and not a list or a mapping.")
        parts = list(parts)
        job.notes = list(map(str, range(len(parts))))
        return [Assignment(names[i % len(names)], part, job.draft) for i, part in enumerate(parts)]


class Router(Team):
    """One member gets the task, and its answer is the router's.

    The first of these that names a member decides: the `target` in the message's metadata; the
    task's own key or field `target_field`; `rule(task)`; `default`; and last a model, which reads
    the task and each member's description.
    """

    system = "Choose the one member of the team who is best suited to the task."

    def __init__(
        self,
        members: Members,
        *,
        target_field: str | None = "target",
        rule: Callable[[Any], Any] | None = None,
        default: str | None = None,
        model: str | None = None,
        description: str = "",
    ) -> None:
        super().__init__(members, description)
        enabled = [name for name, member in self._members.items() if member._chain]
        if default is not None and default not in enabled:
            raise BadInput(f"The default {default!r} takes no work.", f"Use one of: {enabled}.")
        self._field, self._rule, self._default = target_field, _function(rule, "rule"), default
        self.model = model

    async def _advance(self, job: OpenTask, turn: Turn[Any, Any]) -> list[Assignment] | Done:
        if job.step:
            return Done(job.assignments[0].value())
        task, name = job.task, job.message.metadata.get("target")
        if name is None and self._field:
            is_mapping = isinstance(task, Mapping)
            name = task.get(self._field) if is_mapping else getattr(task, self._field, None)
        if name is None and self._rule:
            name = await called(self._rule, task)
        if name is None:
            name = self._default or await self._choose(task, turn)
        return [Assignment(name.value if isinstance(name, Enum) else name, task, job.draft)]

    async def _choose(self, task: Any, turn: Turn[Any, Any]) -> str:
        names = self._enabled()
        if len(names) == 1:
            return names[0]
        listed = "\n".join(f"- {name}: {self._posts[name][0].description}" for name in names)
        prompt = f"The members:\n{listed}\n\nThe task: {to_text(task)}"
        return await turn.ask(prompt, choices=names, context=None)


class Review(Team):
    """The author works, and gets `revise` until the critic approves or `max_rounds` are over.

    The result is a `Reviewed`. The critic's task is a `Draft`. It answers with a `Verdict`, with
    text that says what must change, or with None or True to approve.
    """

    def __init__(
        self, author: MemberLike, critic: MemberLike, *, max_rounds: int = 3, description: str = ""
    ) -> None:
        super().__init__({"author": author, "critic": critic}, description)
        self._max_rounds = count(max_rounds, "max_rounds", 1)
        authors, critics = (member._chain for member in self._members.values())
        if not authors or not critics:
            raise BadInput("A review's author or critic is switched off.", "Give it a fallback.")
        if not all(it._post.revises for it in authors):
            raise BadInput(
                "The author has no way to hear the critic.",
                "Give an agent on_revise, and a function a parameter `draft`.",
            )
        self.accepts, given = authors[0]._post.accepts, self._members["critic"]
        own = self._members["critic"] = copy.copy(self._members["critic"])
        own._chain = [own if it is given else copy.copy(it) for it in critics]
        for it in own._chain:
            if not isinstance(it._agent, Worker):
                continue
            if (schema := it._agent._schema) in (None, str):
                it._agent = copy.copy(it._agent)
                it._agent._schema = Verdict  # Prose could never approve.
            fields = getattr(schema, "__pydantic_fields__", None)
            if fields and "approved" not in fields and not hasattr(schema, "approved"):
                raise BadInput(
                    f"The critic's schema {schema.__name__} has no way to approve.",
                    "Give it a field or property `approved`, and `feedback`.",
                )

    async def _advance(self, job: OpenTask, turn: Turn[Any, Any]) -> list[Assignment] | Done:
        if job.step == 0:
            return [Assignment("author", job.task, job.draft)]
        last = job.assignments[0]
        if last.member == "author":
            job.notes, feedback = last, last.draft.feedback if last.draft else None
            return [Assignment("critic", Draft(job.task, last.value(), feedback))]
        verdict, work, rounds = _verdict(last.value()), job.notes.result, job.step // 2
        if verdict.approved or rounds == self._max_rounds:
            return Done(Reviewed(work, verdict.approved, rounds, verdict.feedback))
        # One task id lasts through the rounds, for an author that keeps notes by it.
        draft = Draft(job.task, work, verdict.feedback or "It was not approved.")
        return [Assignment("author", job.task, draft, job.notes.id, job.notes.place)]


def _verdict(answer: Any) -> Verdict:
    if answer is None or isinstance(answer, bool):
        return Verdict(approved=answer is not False)
    if isinstance(answer, str):
        return Verdict(approved=not answer.strip(), feedback=answer)
    if hasattr(answer, "approved"):
        feedback = getattr(answer, "feedback", None)
        answer = {"approved": answer.approved, "feedback": as_prompt(feedback) if feedback else ""}
    if not isinstance(answer, Mapping):
        raise TaskFailed(
            f"The critic's answer is of type {type(answer).__name__}. Answer with a Verdict, with "
            "text that says what must change, or with None or True to approve."
        )
    verdict: Verdict = conform(answer, Verdict, "verdict of the critic")
    return verdict


def _function(value: Callable[[Any], Any] | None, name: str) -> Callable[[Any], Any] | None:
    if value is not None and not callable(value):
        raise BadInput(f"{name} is {value!r:.60}.", "Pass a function of the task.")
    return value
