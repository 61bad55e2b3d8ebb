"""An episode made ready to run: its world built, and its code found."""

from dataclasses import dataclass
from functools import cached_property

from hubbub.actors.hosting.arbiter_host import Intervention
from hubbub.actors.protocol import Setup
from hubbub.actors.variables.scope import Scope
from hubbub.actors.world import World, arrays_of, groups_of
from hubbub.bus.roster import Roster
from hubbub.journal.manifest import Code, Plan
from hubbub.runtime.loading.code import Function, locate
from hubbub.runtime.loading.reads import Reads
from hubbub.runtime.loading.scenarios import Scenario
from hubbub.settings.definition import Settings

UNSENDABLE_WORLD = "unsendable_world"


@dataclass
class EpisodeSpec:
    """It travels to a pool's worker before its world is built."""

    episode: int
    plan: Plan
    function: Function
    interventions: dict[int, list[Intervention]]
    settings: Settings
    estimating: bool = False
    tolerant: bool = False
    """Let steps change shared variables, so that `verify` can show what comes of it."""
    restore_at: int | None = None
    """After this many ticks, take a checkpoint and go on from it."""

    def __post_init__(self) -> None:
        self.reads = Reads.at_import(self.episode, self.function, self.plan.code)

    @cached_property
    def scope(self) -> Scope:
        strict = self.plan.format > 1
        return Scope(
            self.function,
            self._build,
            [hook for hooks in self.interventions.values() for hook in hooks],
            refuses=strict and not self.tolerant,
            settles_order=strict,
        )

    @property
    def world(self) -> World:
        return self.scope.world

    @cached_property
    def roster(self) -> Roster:
        return Roster(groups_of(self.world))

    @property
    def size(self) -> int:
        return self.roster.base

    @property
    def limit(self) -> int | None:
        return self.world.ticks if self.plan.ticks is None else self.plan.ticks

    def setup(self, hosts: int, *, remote: bool) -> Setup:
        world, settings = self.world, self.settings
        shape = self.function.__module__, groups_of(world), world.private, self.plan.segments
        limits = settings.max_mailbox, settings.max_message_bytes
        strict = self.plan.format > 1
        enough = settings.most_in_flight * 5 // 4 // hosts + 1
        return Setup(
            self.episode,
            *shape,
            hosts,
            *limits,
            remote,
            self.estimating,
            strict,
            arrays_of(world),
            enough_steps=None if settings.batch_api else enough,
        )

    def _build(self) -> World:
        with self.reads.watching():
            return Scenario(self.function).build(self.plan.params, self.plan.segments[0].seed)

    def codes(self) -> list[Code]:
        """Where its functions are now."""
        hooks = [hook for hooks in self.interventions.values() for hook in hooks]
        return [locate(function) for function in (self.function, *hooks)]
