"""The report, as data and as Markdown. Code writes its citations, conflicts and list of sources."""

import re
from typing import Any

from pydantic import BaseModel, Field

from hubbub.scenarios.research.evidence import Conflict, Dossier

NO_ANSWER = "The sources gave nothing that answers the question."


class Sentence(BaseModel):
    text: str
    claims: list[int] = Field(min_length=1, description="The claims that it rests on.")


def verified(dossier: Dossier) -> tuple[dict[int, dict[str, Any]], list[Conflict]]:
    """The claims that passed the check, numbered anew, and the conflicts among those."""
    claims: dict[int, dict[str, Any]] = {}
    numbers = {}
    for place, claim in enumerate(dossier.analysis.claims, 1):
        if dossier.fault_in(claim) is None:
            cited, numbers[place] = dossier.evidence[claim.evidence - 1], len(claims) + 1
            where = {"source": cited.source, "request": cited.request, "page": cited.page}
            claims[numbers[place]] = {"text": claim.text, "quote": claim.quote} | where
    conflicts = [
        Conflict(about=it.about, claims=sorted({numbers[n] for n in it.claims if n in numbers}))
        for it in dossier.analysis.conflicts
    ]
    return claims, [conflict for conflict in conflicts if len(conflict.claims) > 1]


def report(dossier: Dossier, sentences: list[Sentence], note: str | None) -> dict[str, Any]:
    claims, conflicts = verified(dossier)
    cited = [(it.text, "".join(f"[{n}]" for n in sorted(set(it.claims)))) for it in sentences]
    faults = [(claim, dossier.fault_in(claim)) for claim in dossier.analysis.claims]
    data = {
        "question": dossier.question,
        "answer": " ".join(f"{text} {marks}" for text, marks in cited) or NO_ANSWER,
        "note": note,
        "claims": [{"number": number} | claim for number, claim in claims.items()],
        "conflicts": [conflict.model_dump() for conflict in conflicts],
        "unverified": [{"text": it.text, "reason": fault} for it, fault in faults if fault],
        "sources": [
            {"name": name, "status": "read" if it.evidence else "failed", "notes": it.notes}
            for name, it in dossier.sources.items()
        ],
    }
    answer = " ".join(f"{_text(text)} {marks}" for text, marks in cited) or NO_ANSWER
    return data | {"report": _markdown(data, answer)}


def _markdown(data: dict[str, Any], answer: str) -> str:
    claims = data["claims"]

    def side(number: int) -> str:
        claim = claims[number - 1]
        return f"\n  - {_text(claim['source'])}: {_text(claim['text'])} [{number}]"

    def citation(claim: dict[str, Any]) -> str:
        where = [claim["source"], claim["page"] and f"page {claim['page']}", claim["request"]]
        return f"“{_text(claim['quote'])}” ({_text(', '.join(filter(None, where)))})"

    sections = {
        "Conflicts": [
            f"- {_text(it['about'])}" + "".join(map(side, it["claims"])) for it in data["conflicts"]
        ],
        "Claims": [f"{it['number']}. {_text(it['text'])} {citation(it)}" for it in claims],
        "Not verified, and not used": [
            f"- {_text(it['text'])} ({_text(it['reason'])})" for it in data["unverified"]
        ],
        "Sources": [
            f"- {_text(it['name'])}: {it['status']}"
            + "".join(f"\n  - {_text(note)}" for note in it["notes"])
            for it in data["sources"]
        ],
    }
    parts = [f"# {_text(data['question'])}", data["note"], answer]
    parts += [f"## {title}\n\n" + "\n".join(lines) for title, lines in sections.items() if lines]
    return "\n\n".join(filter(None, parts)) + "\n"


def _text(text: str) -> str:
    """One line that stays text: no link, image, tag, heading or terminal code."""
    line = " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text).split())
    return re.sub(r"[\\`*\[\]<>~]|&(?=#?\w+;)|(?<!\w)_|^[#+-]|:(?=//)", r"\\\g<0>", line)
