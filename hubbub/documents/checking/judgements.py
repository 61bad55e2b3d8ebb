"""Whether a value is the model's own, so that its quote can only support it and not state it.

A schema can say so with `judgement`. These rules are for the fields that do not.
"""

import re

from hubbub.documents.quotes import UNSPACED
from hubbub.documents.schemas.loading import Schema

__all__ = ["is_own_words", "is_score"]

_OWN_WORDS = re.compile(
    r"\b(?:summar|sentiment|topic|theme|categor|classif|class\b|kind\b|type\b|tone\b|mood|emotion"
    r"|reason|why\b|whether|how\b(?! m[ua])|descri|explain|explana|assess|opinion|verdict|language"
    r"|sentence|risk|priorit|urgen|severity|intent|purpose|label|tags?\b|keyword|gist|outcome"
    r"|status|recommend|conclusion|finding|issue\b|problem|complaint|genre|stance|own words|should"
    r"|zusammenfass|stimmung|kategor|thema|r[eé]sum[eéo]|catégor|thème|tema\b|sentimi?ento|motivo"
    r"|категор|тема\b|тональн|причин)"
    r"|分[类類]|类别|[类類]型|摘要|总结|要約|情感|感情|主[题題]|原因|理由|カテゴリ|요약|분류|감정|주제"
)
_COPIED = re.compile(
    r"\b(?:name|names of|as written|verbatim|exact|number|id|code|company|who|address)\b"
)
_COPIED_NAME = re.compile(r"(?:title|heading|name|address|author|vendor)s?$")
_SCORE = re.compile(
    r"\b(?:scor|rat(?:ing|e)\b|confiden|urgen|priorit|sever|sentiment|satisf|likel|probab|relevan"
    r"|risk|importan|stars|scale\b|how (?!m[ua]|long|old))"
)
_SCALE = re.compile(r"\b[01] ?(?:to|-|–|and|\.\.) ?(?:1|[3-7]|10|100)\b")


def is_own_words(value: str, spec: Schema, about: str) -> bool:
    """`about` is the field's name on its first line, and then what describes it."""
    if "judgement" in spec:
        return bool(spec["judgement"])
    if "pattern" in spec or "format" in spec or _COPIED_NAME.search(about.split("\n")[0].lower()):
        return False
    words = value.split()
    unspaced = len(re.findall(f"[{UNSPACED}]", value)) >= 20
    if unspaced or (len(words) >= 5 and sum(word[0].islower() for word in words) >= 3):
        return True  # a sentence
    if sum(map(str.isdigit, value)) > sum(map(str.isalpha, value)):
        return False  # an amount, a date or a code
    return bool(_OWN_WORDS.search(about := _as_words(about))) and not _COPIED.search(about)


def is_score(spec: Schema, about: str, quote: str) -> bool:
    """A number on a scale that the schema sets, or one for which the quote has no figure at all."""
    if not _SCORE.search(about := _as_words(about)):
        return False
    has_scale = {"minimum", "maximum"} <= spec.keys() or _SCALE.search(about)
    states_one = re.search(r"\d ?(?:/|out of|stars?\b)|(?:score|rating|rated)\W+\d", quote.lower())
    return not states_one if has_scale else not any(map(str.isdigit, quote))


def _as_words(about: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", about).lower()
