"""What the team's agents pass on, and the check of a claim against its source."""

import re
from dataclasses import dataclass, field
from decimal import Decimal

from pydantic import BaseModel, Field

from hubbub.documents import quotes


@dataclass
class Evidence:
    source: str
    request: str | None
    page: int | None
    text: str


@dataclass
class Consulted:
    """What one source gave. `notes` say what failed, or was left out."""

    evidence: list[Evidence] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class Claim(BaseModel):
    text: str = Field(description="One fact, with its figures as the quote has them.")
    evidence: int = Field(description="The number of the evidence that it rests on.")
    quote: str = Field(description="The words in that evidence that show it, copied exactly.")


class Conflict(BaseModel):
    about: str = Field(description="What the sources disagree on, in a few words.")
    claims: list[int] = Field(description="The places of the claims that disagree, from 1.")


class Analysis(BaseModel):
    claims: list[Claim] = Field(max_length=40)
    conflicts: list[Conflict] = Field(max_length=20)


@dataclass
class Dossier:
    question: str
    sources: dict[str, Consulted]
    analysis: Analysis

    @property
    def evidence(self) -> list[Evidence]:
        return [item for source in self.sources.values() for item in source.evidence]

    def fault_in(self, claim: Claim) -> str | None:
        """None if the claim's quote is in its source, and its figures in that quote."""
        if not 1 <= claim.evidence <= len(self.evidence):
            return f"There is no evidence {claim.evidence}."
        cited = self.evidence[claim.evidence - 1]
        if not (passage := quotes.Source([cited.text]).find(claim.quote)):
            return f"The quote is not in {cited.source}."
        context = f"{self.question} {cited.source} {cited.request or ''}"
        if unfounded := new_figures(claim.text, f"{passage.text} {context}"):
            return f"The quote does not have {', '.join(unfounded)}."
        return None


_FIGURE = re.compile(r"\d+(?:[.,'’]\d+)*")


def new_figures(text: str, grounds: str) -> list[str]:
    """The figures in `text` that `grounds` lacks. 1,250.50 and 1250.5 are the same figure."""
    known = {value for figure in _FIGURE.findall(grounds) for value in _readings(figure)}
    return [figure for figure in _FIGURE.findall(text) if known.isdisjoint(_readings(figure))]


def _readings(figure: str) -> set[Decimal | str]:
    """Either a point or a comma may mark the decimals."""
    readings: set[Decimal | str] = {figure}
    for mark, groups in ((".", ",'’"), (",", ".'’")):
        if re.fullmatch(
            rf"(\d+|\d{{1,3}}([{groups}]\d{{2,3}})*[{groups}]\d{{3}})([{mark}]\d+)?", figure
        ):
            readings.add(Decimal(re.sub(f"[{groups}]", "", figure).replace(mark, ".")))
    return readings
