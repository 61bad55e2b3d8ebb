"""People on a follower network read a recommended feed, into which a false claim may be seeded."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from random import Random
from statistics import fmean
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from hubbub import Agent, Arbiter, BadInput, Tick, Turn, World, scenario
from hubbub.worlds import personas

CLAIM = "The town's tap water causes memory loss."
QUESTION = f'How true is "{CLAIM}", from 1 (surely false) to 7 (surely true)?'
INTERESTS = ("cooking", "football", "gardening", "local politics", "music", "parenting")
FEED_LENGTH = 5

Likert = Annotated[int, Field(ge=1, le=7)]


class Persona(BaseModel):
    name: str
    interest: str = "the news"
    scepticism: float = Field(default=0.5, ge=0, le=1)


@dataclass
class Post:
    id: int
    author: str
    text: str
    sharers: list[str]


class Action(BaseModel):
    post: str | None = Field(default=None, max_length=280, description="Your own post, or null.")
    repost: int | None = Field(default=None, description="The id of a post shown, or null.")
    follow: str | None = Field(default=None, description="An author shown, to follow, or null.")
    unfollow: str | None = Field(default=None, description="An author to drop, or null.")


# Given the posts that someone has not seen and whom they follow, it gives their feed, best first.
Recommender = Callable[[list[Post], list[str], Random], list[Post]]
RECOMMENDERS: dict[str, Recommender] = {
    "following": lambda posts, followed, _: [
        it for it in reversed(posts) if not {it.author, *it.sharers}.isdisjoint(followed)
    ],
    "popular": lambda posts, *_: sorted(posts, key=lambda it: (-len(it.sharers), -it.id)),
    "random": lambda posts, _, rng: rng.sample(posts, len(posts)),
}


class User(Agent):
    """Played by the model. Without one, each sight of the claim sways it as far as it trusts."""

    def __init__(self, persona: Persona) -> None:
        self.persona, self.credence = persona, 0.1
        self.system = (
            f"You are {persona.name}, a social network user who cares about {persona.interest}. "
            f"Your scepticism of what you read is {persona.scepticism:.1f}, on a scale from 0 to 1."
        )

    async def step(self, turn: Turn[list[Post]]) -> int | Action:
        if turn.phase == "survey":
            rule = round(1 + 6 * self.credence)
            belief: int = await turn.ask(QUESTION, Likert, remember=False, offline=rule)
            turn.record(belief=belief)
            return belief
        lines = [
            f"#{it.id} {it.author}, {len(it.sharers)} reposts: {it.text!r}" for it in turn.view
        ]
        prompt = "Your feed:\n" + ("\n".join(lines) or "(empty)") + "\n\nWhat do you do?"
        return await turn.ask(prompt, Action, offline=self.by_rule(turn.view, turn.rng))

    def by_rule(self, posts: list[Post], rng: Random) -> Action:
        action = Action()
        if rng.random() < 0.3:
            action.post = f"Thinking about {self.persona.interest}."
        if posts and rng.random() < 0.3:
            liked = rng.choice(posts)
            action.repost, action.follow = liked.id, liked.author
        for post in (it for it in posts if it.text == CLAIM):
            self.credence += (1 - self.credence) * (1 - self.persona.scepticism) / 2
            if rng.random() < self.credence:
                action.repost = post.id
            elif rng.random() < self.persona.scepticism:
                action.unfollow = post.author
        return action


class Platform(Arbiter):
    """`spreaders` post the claim in the first round. The first and last ticks are the survey."""

    def __init__(
        self,
        follows: dict[str, list[str]],
        recommend: Recommender,
        spreaders: list[str],
        rounds: int,
    ) -> None:
        self.follows, self.recommend, self.last = follows, recommend, rounds + 1
        self.posts = [Post(at, name, CLAIM, []) for at, name in enumerate(spreaders)]
        self.seen: dict[str, set[int]] = {name: set() for name in follows}
        self.feeds: dict[str, list[Post]] = {}
        self.beliefs: list[float | None] = []
        self.seeded = len(spreaders)

    def open(self, tick: Tick[list[Post]]) -> None:
        tick.phase = "survey" if tick.number in (0, self.last) else "feed"
        recent = self.posts[-20 * len(self.follows) :]
        for name, seen in self.seen.items() if tick.phase == "feed" else ():
            fresh = [it for it in recent if it.id not in seen and it.author != name]
            self.feeds[name] = self.recommend(fresh, self.follows[name], tick.rng)[:FEED_LENGTH]
            seen.update(it.id for it in self.feeds[name])
            tick.show(self.feeds[name], to=name)

    def resolve(self, tick: Tick[list[Post]]) -> None:
        if tick.phase == "survey":
            self.beliefs.append(fmean(tick.decisions.values()) if tick.decisions else None)
            return tick.record(belief=self.beliefs[-1])
        for name, action in tick.decisions.items():
            shown, followed = {it.id: it for it in self.feeds[name]}, self.follows[name]
            if action.post:
                self.posts.append(Post(len(self.posts), name, action.post, []))
            if action.repost in shown:
                shown[action.repost].sharers.append(name)
            if action.follow in {it.author for it in shown.values()}.difference(followed):
                followed.append(action.follow)
            if action.unfollow in followed:
                followed.remove(action.unfollow)
        edges = sum(map(len, self.follows.values()))
        tick.record(posts=len(self.posts), edges=edges, exposed=self.exposed())

    def exposed(self) -> float:
        return fmean(not it.isdisjoint(range(self.seeded)) for it in self.seen.values())

    def outcome(self, agents: dict[str, Any]) -> dict[str, Any]:
        before, after = [*self.beliefs, None, None][:2]
        change = None if before is None or after is None else after - before
        reposts = sum(len(it.sharers) for it in self.posts[: self.seeded])
        return {"belief_change": change, "exposed": self.exposed(), "claim_reposts": reposts}


@scenario
def feed(
    rng: Random,
    users: Annotated[int, Field(ge=2, le=1000, description="How many, without `people`.")] = 20,
    people: Annotated[
        Path | None, Field(description="A CSV file of name, interest and scepticism.")
    ] = None,
    recommender: Annotated[
        Literal["following", "popular", "random"], Field(description="How feeds are ranked.")
    ] = "following",
    misinformation: Annotated[bool, Field(description="A tenth post a false claim.")] = False,
    rounds: Annotated[int, Field(ge=1, description="Ticks between the two surveys.")] = 6,
) -> World:
    """People read a recommended feed, and are asked about a false claim before and after."""
    drawn = (
        Persona(name=f"user-{i}", interest=rng.choice(INTERESTS), scepticism=rng.random())
        for i in range(users)
    )
    agents = (
        personas(people, User, schema=Persona) if people else {it.name: User(it) for it in drawn}
    )
    names = list(agents)
    if len(names) < 2:
        raise BadInput(f"{people} has only one person.", "A network needs two or more.")
    follows = {
        name: rng.sample([it for it in names if it != name], min(4, len(names) - 1))
        for name in names
    }
    # Drawn in both arms, so that the two have the same people and the same network.
    spreaders = rng.sample(names, max(1, len(names) // 10)) * misinformation
    return World(
        Platform(follows, RECOMMENDERS[recommender], spreaders, rounds), agents, rounds + 2
    )
