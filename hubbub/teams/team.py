"""What all patterns share: taking tasks, and seeing every assignment to its end."""

import asyncio
import copy
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from typing import Any, Unpack

from hubbub import Agent, BadInput, Kind, Message, Result, Turn, Unsendable, World, run
from hubbub.extending import Options
from hubbub.teams import running
from hubbub.teams.batch import TeamBatch, run_each
from hubbub.teams.checks import TaskFailed, as_prompt, caught, conform, explain
from hubbub.teams.members import TIMEOUT_TICKS, Members, Post, members_of
from hubbub.teams.payloads import Draft
from hubbub.teams.workers import Answerer, original_of, task_of


@dataclass
class Assignment:
    """One piece of work for one member, through its retries and fallbacks."""

    member: str
    task: Any
    draft: Draft | None = None
    id: str | None = None
    place: int = 0
    """Who has it now, among the member and its fallbacks."""
    tries: int = 0
    sent: int = 0
    done: bool = False
    result: Any = None
    error: str | None = None
    faults: list[str] = field(default_factory=list)
    original: Any = None

    def fail(self, error: str) -> None:
        self.done, self.error = True, error

    def value(self) -> Any:
        if self.error is not None:
            raise TaskFailed(f"{self.member}: {self.error}")
        return self.result


@dataclass
class OpenTask:
    """A task in a team's hands. It is plain data, so that a checkpoint can hold it."""

    message: Message
    task: Any
    draft: Draft | None
    step: int = 0
    assignments: list[Assignment] = field(default_factory=list)
    notes: Any = None


@dataclass
class Done:
    result: Any


class Team(Answerer):
    """The base of the patterns: an agent that answers each task with the help of its members."""

    def __init__(self, members: Members, description: str) -> None:
        self.description = description
        self._members = members_of(members)
        if not any(member._chain for member in self._members.values()):
            raise BadInput("Every member of the team is switched off.", "Enable at least one.")
        chains = [member._chain for member in self._members.values()]
        self._revises = any(it._post.revises for chain in chains for it in chain)
        self._sees_original = any(it._post.sees_original for chain in chains for it in chain)
        self._home = running.calling_module()
        self._posts: dict[str, list[Post]] = {}
        self._jobs: list[OpenTask] = []
        self._issued = 0

    def agents(self, name: str = "team") -> dict[str, Agent]:
        """The team and its members, for a `World`. Tasks go to `name`; members are `name/...`."""
        lead = copy.copy(self)
        vars(lead).pop("scenario", None)
        lead._members, lead._posts, lead._jobs = {}, {}, []
        agents: dict[str, Agent] = {name: lead}
        for label, member in self._members.items():
            posts = lead._posts[label] = []
            address = f"{name}/{label}"
            for stand_in in member._chain:
                if stand_in is not member:
                    address += "~fallback"
                posts.append(replace(stand_in._post, address=address))
                agent = stand_in._agent
                agents |= agent.agents(address) if isinstance(agent, Team) else {address: agent}
        return agents

    def world(self, task: Any = None, *, tasks: Iterable[Any] | None = None) -> World:
        """A world in which the team does one `task`, or all `tasks` at once.

        Its outcome is `{"result": ..., "error": ...}`, or for `tasks` a list of those in order.
        """
        return World(running.Client(*running.listed(task, tasks)), self.agents())

    @cached_property
    def scenario(self) -> Callable[..., World]:
        """`world` as a scenario with the parameters `task` and `tasks`, as `run` uses it."""
        return running.scenario_of(self, self._home)

    def run(
        self,
        task: Any = None,
        *,
        tasks: Iterable[Any] | None = None,
        seed: int = 0,
        ticks: int | None = None,
        out: str | PathLike[str] | None = None,
        **options: Unpack[Options],
    ) -> Result:
        """Run `world(task)` or `world(tasks=...)`, with the options of `hubbub.run`."""
        params = running.parameters(*running.listed(task, tasks), self._home)
        return run(self.scenario, params, seed=seed, ticks=ticks, out=out, **options)

    def run_each(
        self,
        tasks: Iterable[Any],
        *,
        ticks: int | None = None,
        out: str | PathLike[str] | None = None,
        **options: Unpack[Options],
    ) -> TeamBatch:
        """Run each task as an episode of its own, in parallel under one budget.

        On a folder that it has used before, it adds the new tasks, goes on with those that were
        paused, and tries the failed ones again. The result covers the whole folder.
        """
        listed, _ = running.listed(None, tasks)
        params = [running.parameters([task], True, self._home) for task in listed]
        return run_each(self.scenario, params, ticks, out, options)

    async def _advance(self, job: OpenTask, turn: Turn[Any, Any]) -> list[Assignment] | Done:
        """The next assignments, or the answer. Called for a new job, and whenever one is ready."""
        raise NotImplementedError

    def _is_ready(self, job: OpenTask) -> bool:
        return all(assignment.done for assignment in job.assignments)

    def _enabled(self) -> list[str]:
        return [name for name, posts in self._posts.items() if posts]

    async def on_task(self, message: Message, turn: Turn[Any, Any]) -> None:
        # The whole inbox is handled with its first message, so that jobs can ask at once.
        if message is not turn.inbox[0]:
            return
        turn.task_id = None
        self._read_mail(turn)
        while ready := [job for job in self._jobs if self._is_ready(job)]:
            moves = await asyncio.gather(*(caught(self._advance(job, turn)) for job in ready))
            over = {id(j) for j, move in zip(ready, moves, strict=True) if self._act(j, move, turn)}
            self._jobs = [job for job in self._jobs if id(job) not in over]
        if any(self._post_of(it).timeout_ticks for it in self._underway()):
            # An agent runs only when it has mail, and a silent member sends none.
            turn.send(turn.name, "waiting", Kind.RESULT)

    on_result = on_error = on_revise = on_task

    def _underway(self) -> list[Assignment]:
        return [it for job in self._jobs for it in job.assignments if not it.done]

    def _post_of(self, assignment: Assignment) -> Post:
        return self._posts[assignment.member][assignment.place]

    def _read_mail(self, turn: Turn[Any, Any]) -> None:
        underway = {(self._post_of(it).address, it.id): it for it in self._underway()}
        members = {post.address for posts in self._posts.values() for post in posts}
        for message in turn.inbox:
            if message.sender in members:
                key: Any = message.sender, message.task_id
                if key in underway and _answers(message, underway[key]):
                    self._settle(underway.pop(key), message, turn)
                if message.kind is Kind.TASK:
                    turn.reply(message, "A team takes no tasks from its members.", Kind.ERROR)
            elif message.kind in (Kind.TASK, Kind.REVISE):
                self._take(message, turn)
        for assignment in underway.values():
            limit = self._post_of(assignment).timeout_ticks
            if limit is not None and turn.tick > assignment.sent + limit:
                hint = " Answer with turn.reply, not return." * (limit == TIMEOUT_TICKS)
                self._retry(assignment, f"No reply came within {limit} ticks.{hint}", turn)

    def _take(self, message: Message, turn: Turn[Any, Any]) -> None:
        try:
            if not self._posts:
                fix = f"Give the World team.agents({turn.name!r}), and not the team itself."
                raise TaskFailed(f"The team's members are not in the world. {fix}")
            self._jobs.append(OpenTask(message, *task_of(message)))
        except TaskFailed as error:
            _refuse(message, error, turn)

    def _act(
        self, job: OpenTask, move: list[Assignment] | Done | BaseException, turn: Turn[Any, Any]
    ) -> bool:
        """Returns True if the job is over."""
        if isinstance(move, list):
            job.step, job.assignments = job.step + 1, move
            for assignment in move:
                if assignment.id is None:
                    self._issued += 1
                    stem = job.message.task_id
                    assignment.id = f"{job.message.id if stem is None else stem}.{self._issued}"
                assignment.original = original_of(job.message)
                self._assign(assignment, turn)
            return False
        if isinstance(move, Done):
            try:
                turn.reply(job.message, move.result)
                return True
            except Unsendable as error:
                move = error
        _refuse(job.message, move, turn)
        return True

    def _assign(self, assignment: Assignment, turn: Turn[Any, Any]) -> None:
        name = assignment.member
        if not isinstance(name, str) or not self._posts.get(name):
            known = isinstance(name, str) and name in self._posts
            fault = "It is switched off." if known else "There is no such member."
            return assignment.fail(f"{fault} Choose from: {', '.join(self._enabled())}.")
        post, faults = self._post_of(assignment), assignment.faults
        try:
            payload, kind = conform(assignment.task, post.accepts, "task"), Kind.TASK
            payload = assignment.task if post.converts else payload
            if assignment.draft is not None and post.revises:
                payload, kind = replace(assignment.draft, task=payload), Kind.REVISE
            metadata = {"attempt": len(faults) + 1, "error": faults[-1]} if faults else {}
            if post.sees_original:
                metadata["original"] = assignment.original
            turn.send(post.address, payload, kind, task_id=assignment.id, metadata=metadata)
        except (TaskFailed, Unsendable) as error:
            return assignment.fail(_summary([*faults, explain(error)]))
        assignment.sent, assignment.tries = turn.tick, assignment.tries + 1

    def _settle(self, assignment: Assignment, message: Message, turn: Turn[Any, Any]) -> None:
        try:
            if message.kind is Kind.ERROR:
                raise TaskFailed(as_prompt(message.payload))
            if message.kind is not Kind.RESULT:
                raise TaskFailed(f"It answered with a {message.kind}. Answer with turn.reply.")
            returns = self._post_of(assignment).returns
            assignment.result, assignment.done = conform(message.payload, returns, "result"), True
        except TaskFailed as error:
            self._retry(assignment, error.message, turn)

    def _retry(self, assignment: Assignment, fault: str, turn: Turn[Any, Any]) -> None:
        assignment.faults.append(fault)
        if assignment.tries > self._post_of(assignment).retries:
            if assignment.place + 1 == len(self._posts[assignment.member]):
                return assignment.fail(_summary(assignment.faults))
            assignment.place, assignment.tries = assignment.place + 1, 0
        self._assign(assignment, turn)


def _answers(message: Message, assignment: Assignment) -> bool:
    """False for a late or second reply to an earlier try or round, which has the same task id."""
    to_latest = message.reply_to is None or message.reply_to.startswith(f"{assignment.sent}:")
    return to_latest and message.tick > assignment.sent


def _summary(faults: list[str]) -> str:
    told = " Then: ".join(dict.fromkeys(faults))
    return told if len(faults) == 1 else f"{told} ({len(faults)} tries)"


def _refuse(message: Message, error: BaseException, turn: Turn[Any, Any]) -> None:
    turn.fail(error)
    turn.reply(message, explain(error)[:4000], Kind.ERROR)
