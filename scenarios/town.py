"""A day in a small town. Finn has seen a whale: who hears of it, and who turns up to look?

Each resident is an agent that knows only its own persona, what it sees and what is said in front
of it. The arbiter keeps the town, settles clashes, and tells the day on the topic `story`.
"""

from dataclasses import dataclass
from random import Random
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from hubbub import Agent, Arbiter, Kind, Tick, Turn, World, scenario

Place = Literal["bakery", "harbour", "square", "tavern"]

DAWN, DUSK, PRICE, HUNGRY, LONELY = 7, 18, 2, 4, 3
FOOD: dict[Place, str] = {"bakery": "loaf", "harbour": "kipper", "tavern": "pie"}
KEEPERS: dict[Place, str] = {"bakery": "Ada", "harbour": "Finn", "tavern": "Greta"}


@dataclass(frozen=True)
class Persona:
    """`about` is for the model. `believes` and `lines` are for playing by rules."""

    about: str
    workplace: Place
    work: str
    believes: bool
    lines: tuple[str, str, str]
    """Small talk; how it takes the news; how it passes the news on."""


# fmt: off
PERSONAS = {
    "Ada": Persona("the baker, brisk and hard to impress", "bakery", "bakes", False, (
        "Flour is up again.", "Last week it was a mermaid.",
        "Now they say there'll be a whale at six. I have bread to bake.")),
    "Bo": Persona("Ada's apprentice, who longs for adventure", "bakery", "sweeps up", True, (
        "Nothing ever happens here.", "A real one? I'm not missing that!",
        "A whale! At the harbour, at six! Big as the church!")),
    "Cleo": Persona("the ferrywoman, who wastes no words", "harbour", "rows the ferry", True, (
        "Wind's turning.", "Could be. Herring are in.", "Whale. Harbour. Six.")),
    "Dev": Persona("the mayor, who likes a crowd", "square", "stamps papers", True, (
        "A fine town, and finely run.", "I shall prepare a few words.",
        "The council has arranged a whale, for six at the harbour.")),
    "Edie": Persona("the postwoman, who can't keep a secret", "square", "sorts the post", True, (
        "I never read the postcards.", "No! I won't tell a soul.",
        "You didn't hear it from me: a whale, off the harbour, at six.")),
    "Finn": Persona("the fisherman, known for tall tales", "harbour", "smokes a kipper", True, (
        "I once caught a cod with a hat on.", "That's what I've been saying.",
        "I saw a whale in the bay, and she'll be back at six. I swear it.")),
    "Greta": Persona("the innkeeper, who has heard it all", "tavern", "makes a pie", False, (
        "Nobody eats on credit.", "And I'm the queen of Spain.",
        "Today's nonsense is a whale at six. Sit down, have a pie.")),
    "Hugo": Persona("a fiddler, charming and always broke", "tavern", "plays a jig", True, (
        "Could anyone lend me a coin?", "There's a song in that.",
        "Come to the harbour at six. I'm playing for a whale.")),
}
# fmt: on


class Action(BaseModel):
    """What you do in this hour."""

    do: Literal["work", "buy", "go", "rest"] = Field(
        description=f"work at your workplace, buy and eat the food here for {PRICE} coins, "
        "go to another place, or rest."
    )
    place: Place = Field(description="Where you go, or else where you are.")
    say: str = Field(max_length=200, description="One sentence to those here; empty if silent.")


class Life(BaseModel):
    place: Place
    coins: int
    hunger: int
    loneliness: int = 0


class Scene(Life):
    """All that one resident can see."""

    hour: int
    company: list[str]
    food_for_sale: int


class Resident(Agent):
    def __init__(self, name: str) -> None:
        self.persona = persona = PERSONAS[name]
        self.knows = name == "Finn"
        self.told: list[str] = []
        self.said: list[str] = []
        self.system = (
            f"You are {name}, {persona.about}. You work at the {persona.workplace} of a small "
            f"town. Food is sold at the {', '.join(FOOD)}. Eat when your hunger reaches {HUNGRY}, "
            f"and seek company when your loneliness reaches {LONELY}. Only those in the same place "
            "hear you. Stay in character, and pass on news if you would."
        )
        if self.knows:
            self.system += f" You saw a whale off the harbour, and it returns at {DUSK}:00."

    async def step(self, turn: Turn[Scene, Action]) -> Action:
        heard = turn.transcript() or "Nothing."
        prompt = f"You heard:\n{heard}\n\nYou see: {turn.view.model_dump_json()}\nWhat do you do?"
        action = await turn.ask(prompt, Action, offline=lambda: self.by_rules(turn))
        for name in turn.view.company if action.say.strip() else ():
            turn.send(name, action.say, kind="result")
        return action

    def by_rules(self, turn: Turn[Scene, Action]) -> Action:
        scene, persona = turn.view, self.persona
        say, place = self.remark(turn), scene.place
        self.said += [say] if say else []
        hungry = scene.hunger >= HUNGRY and scene.coins >= PRICE
        if self.knows and persona.believes and DUSK - 1 <= scene.hour <= DUSK:
            place = "harbour"
        elif hungry and scene.food_for_sale:
            return Action(do="buy", place=place, say=say)
        elif (hungry and KEEPERS.get(place) != turn.name) or scene.loneliness >= LONELY:
            place = turn.rng.choice([other for other in FOOD if other != place])
        elif not say:  # Whoever is talking stays.
            place = persona.workplace
        if place != scene.place:
            return Action(do="go", place=place, say=say)
        return Action(do="work" if place == persona.workplace else "rest", place=place, say=say)

    def remark(self, turn: Turn[Scene, Action]) -> str:
        small_talk, reaction, news = self.persona.lines
        company = turn.view.company
        tellers = [m.sender for m in turn.inbox if m.kind == Kind.RESULT and is_news(m.payload)]
        self.told += tellers
        if tellers and not self.knows:
            self.knows = True
            return reaction
        strangers = [name for name in company if name not in self.told]
        if self.knows and strangers and not tellers and self.said.count(news) < 2:
            self.told += company
            return news
        if company and small_talk not in self.said and turn.rng.random() < 0.2:
            return small_talk
        return ""


class Town(Arbiter):
    accepts = Action

    def __init__(self, lives: dict[str, Life], food: int) -> None:
        self.lives = lives
        self.shelves = dict.fromkeys(FOOD, food)
        self.heard = ["Finn"]
        self.watched: list[str] = []
        self.meals = self.rejected = 0

    def at(self, place: Place) -> list[str]:
        return [name for name, life in self.lives.items() if life.place == place]

    def open(self, tick: Tick[Scene, Action]) -> None:
        hour = (DAWN + tick.number) % 24
        tick.phase = f"{hour}:00"
        for name, life in self.lives.items():
            company = [other for other in self.at(life.place) if other != name]
            food = self.shelves.get(life.place, 0)
            tick.show(Scene(**dict(life), hour=hour, company=company, food_for_sale=food), to=name)

    def resolve(self, tick: Tick[Scene, Action]) -> None:
        places = sorted({life.place for life in self.lives.values()})
        for place, present in [(place, self.at(place)) for place in places]:
            acting = [name for name in present if name in tick.decisions]
            said = {name: " ".join(tick.decisions[name].say.split()) for name in acting}
            tick.rng.shuffle(acting)  # Who gets to the counter first.
            deeds = [self.settle(name, tick) for name in acting]
            tick.publish("story", " ".join([f"At the {place}:", *deeds]))
            for name in filter(said.get, said):
                tick.publish("story", f"    {name}: “{said[name]}”")
            if any(map(is_news, said.values())):
                self.heard += [name for name in present if name not in self.heard]
            for name in present:
                life, talked = self.lives[name], len(present) > 1 and any(said.values())
                life.hunger += 1
                life.loneliness = 0 if talked else life.loneliness + 1
        if DAWN + tick.number == DUSK:
            self.watched = self.at("harbour")
            watchers = ", ".join(self.watched) or "nobody at all"
            tick.publish("story", f"A whale rises out of the bay, watched by {watchers}.")
        hungry = sum(life.hunger >= HUNGRY for life in self.lives.values())
        tick.record(heard=len(self.heard), hungry=hungry, food=sum(self.shelves.values()))

    def settle(self, name: str, tick: Tick[Scene, Action]) -> str:
        """Carry out an action, or reject it with the reason, and say what happened."""
        action, life = tick.decisions[name], self.lives[name]
        here = life.place
        if reason := self.obstacle(name, action):
            self.rejected += 1
            tick.reject(name, f"You could not {action.do}: {reason}.")
            return f"{name} cannot {action.do}: {reason}."
        if action.do == "go":
            life.place = action.place
            return f"{name} leaves for the {action.place}."
        if action.do == "buy":
            self.shelves[here] -= 1
            self.lives[KEEPERS[here]].coins += PRICE
            life.coins, life.hunger, self.meals = life.coins - PRICE, 0, self.meals + 1
            verb = "eats" if name == KEEPERS[here] else "buys"
            return f"{name} {verb} {'a' if self.shelves[here] else 'the last'} {FOOD[here]}."
        if action.do == "rest":
            return f"{name} lingers."
        if name == KEEPERS.get(here):
            self.shelves[here] += 1
        else:
            life.coins += 1
        return f"{name} {PERSONAS[name].work}."

    def obstacle(self, name: str, action: Action) -> str | None:
        life, workplace = self.lives[name], PERSONAS[name].workplace
        if action.do == "go" and action.place == life.place:
            return f"this is the {life.place} already"
        if action.do == "work" and life.place != workplace:
            return f"the job is at the {workplace}"
        if action.do == "buy" and life.place not in FOOD:
            return "nothing is sold here"
        if action.do == "buy" and life.coins < PRICE:
            return f"a {FOOD[life.place]} costs {PRICE} coins"
        if action.do == "buy" and not self.shelves[life.place]:
            return f"the last {FOOD[life.place]} is gone"
        return None

    def outcome(self, agents: dict[str, Any]) -> dict[str, Any]:
        coins = {name: life.coins for name, life in self.lives.items()}
        seen = {"heard_of_the_whale": self.heard, "saw_the_whale": self.watched}
        return seen | {"meals": self.meals, "rejected": self.rejected, "coins": coins}


def is_news(remark: str) -> bool:
    return "whale" in remark.lower()


@scenario
def town(
    food: Annotated[int, Field(ge=0, description="What each shop has for sale at dawn.")] = 1,
    coins: Annotated[int, Field(ge=0, description="What each resident starts with.")] = 3,
    *,
    rng: Random,
) -> World:
    """Eight residents work, trade and talk for a day, while a rumour goes round."""
    lives = {
        name: Life(place=persona.workplace, coins=coins, hunger=rng.randint(0, HUNGRY))
        for name, persona in PERSONAS.items()
    }
    residents = {name: Resident(name) for name in PERSONAS}
    return World(Town(lives, food), residents, ticks=DUSK - DAWN + 1)
