"""The sample: a made-up shop, and the rules that stand in for a model on its one question."""

import re

from hubbub.scenarios.research.evidence import Analysis, Claim, Conflict, Evidence
from hubbub.scenarios.research.sources import Source

QUESTION = "What was the shop's revenue in 2025, and which region sold the most?"

SOURCES = [
    Source.model_validate(
        {"name": name, "kind": kind, "url": f"sample:{file}", "description": text}
    )
    for name, kind, file, text in [
        ("sales", "sql", "sales.sql", "A bicycle shop's sales, in euros."),
        ("annual-report", "document", "annual-report.md", "The shop's report on 2025."),
        ("press-release", "document", "press-release.html", "What it told the press in January."),
    ]
]

QUERIES = [
    "SELECT sum(amount) AS revenue FROM sales WHERE year = 2025",
    "SELECT region AS best_region FROM sales WHERE year = 2025"
    " GROUP BY region ORDER BY sum(amount) DESC LIMIT 1",
]

_FACTS = {
    "Revenue in 2025": r"revenue\D{1,30}?(\d+(?:,\d+)*)",
    "The region that sold the most": r"best.region(?::| was) (\w+)",
}


def analyse(evidence: list[Evidence]) -> Analysis:
    """Looks for the two facts in what the sources really gave, and compares their values."""
    claims: list[Claim] = []
    conflicts = []
    for fact, pattern in _FACTS.items():
        values = {}
        for number, item in enumerate(evidence, 1):
            if found := re.search(pattern, item.text, re.IGNORECASE):
                text = f"{fact} was {found[1]}."
                claims.append(Claim(text=text, evidence=number, quote=found[0]))
                values[len(claims)] = found[1].replace(",", "")
        if len(set(values.values())) > 1:
            conflicts.append(Conflict(about=fact, claims=list(values)))
    return Analysis(claims=claims, conflicts=conflicts)
