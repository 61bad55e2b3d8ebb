"""A team answers a question from the sources that the user lists, and from no others."""

from typing import Annotated, Any

from pydantic import Field

from hubbub import BadInput, Tick, World, scenario
from hubbub.scenarios.research import sample
from hubbub.scenarios.research.agents import Analyst, Planner, Query, Writer, check
from hubbub.scenarios.research.sources import Source, named
from hubbub.teams import Client, FanOut, Pipeline, Review

__all__ = ["Source", "research"]

MAX_SOURCES = 20


class Reader(Client):
    """Asks the question. The report is its outcome."""

    def __init__(self, question: str) -> None:
        super().__init__([question], single=True, team="research")
        self.question = question

    def open(self, tick: Tick) -> None:
        super().open(tick)
        if tick.number == 0:
            tick.publish("story", f"The team looks into: {self.question}")

    def outcome(self, agents: dict[str, Any]) -> Any:
        answer = super().outcome(agents)
        return answer["result"] or {"error": answer["error"]}


@scenario
def research(
    question: Annotated[
        str, Field(pattern=r"\S", max_length=4000, description="Any but the sample needs a model.")
    ] = sample.QUESTION,
    sources: Annotated[
        list[Source] | None,
        Field(
            min_length=1, max_length=MAX_SOURCES, description="URLs and files. Default: samples."
        ),
    ] = None,
    max_rows: Annotated[int, Field(ge=1, le=10_000, description="For each SQL query.")] = 100,
    max_characters: Annotated[
        int, Field(ge=2000, le=100_000, description="Of evidence, shared among the sources.")
    ] = 40_000,
    timeout_s: Annotated[float, Field(gt=0, le=120, description="For each request.")] = 20,
) -> World:
    """A team answers a question from your databases, endpoints and files, with citations."""
    is_sample = sources is None and question == sample.QUESTION
    listed = named(sources or sample.SOURCES)
    if (share := max_characters // len(listed)) < 1000:
        message = f"{len(listed)} sources would get only {share} characters each."
        raise BadInput(message, "Raise max_characters.")
    queries = {
        source.name: Query(source, max_rows, share, timeout_s, is_sample) for source in listed
    }
    team = Pipeline(
        {
            "planner": Planner(listed, is_sample),
            "query": FanOut(queries, split=dict, quorum=0),
            "analysis": Review(Analyst(question, is_sample), check, max_rounds=3),
            "writer": Writer(),
        }
    )
    return World(Reader(question), team.agents("research"))
