"""A model's private reasoning: keeping it out of the answer, and knowing when it may go back."""

import hashlib
import re
from collections.abc import Iterable

from hubbub.models.protocol import Request
from hubbub.models.wire import decode, encode

# A tag in backticks is being talked about.
_MODELS_OWN = re.compile(
    r"(?<!`)(?:(<(?:\w+:)?think>|\[THINK\]|◁think▷|<\|START_THINKING\|>|<\|begin_of_thought\|>"
    r"|<\|channel\|>analysis<\|message\|>|<\|channel>thought)"
    r"|</(?:\w+:)?think ?>|\[/THINK\]|◁/think▷|<\|END_THINKING\|>|<\|end_of_thought\|>"
    r"|<\|channel\|>final<\|message\|>|<channel\|>|assistantfinal)",
    re.IGNORECASE,
)
# Models reason inside these too, but a prompt may also ask for them as a part of its answer.
_COMMON_NAMES = ("thinking", "thought", "reasoning")


def without_unasked_reasoning(text: str, prompts: Iterable[str]) -> str:
    """The text without what is inside tags such as <thinking>, unless a prompt names the tag."""
    names = [name for name in _COMMON_NAMES if f"{name}>" in text]
    if names:
        asked = "\n".join(prompts)
        names = [name for name in names if f"<{name}>" not in asked]
    if not names:
        return text
    either = "|".join(names)
    return split_reasoning(text, re.compile(rf"(?<!`)(?:(<(?:{either})>)|</(?:{either})>)"))[0]


def split_reasoning(text: str, tags: re.Pattern[str] = _MODELS_OWN) -> tuple[str, str]:
    """What was said, and what was thought.

    A chat template may have written the opening tag, so all before a lone closing one is thought.
    So is all after an opening one that never closes. Tags inside a JSON answer are its own words.
    """
    said: list[str] = []
    thought: list[str] = []
    start, is_open = 0, False
    for tag in tags.finditer(text):
        if not (is_open or said) and _is_json(text, start):
            break
        piece, start = text[start : tag.start()], tag.end()
        if tag[1]:
            (thought if is_open else said).append(piece)
        elif is_open:
            thought.append(piece)
        else:
            thought, said = [*thought, *said, piece], []
        said, is_open = (said if any(map(str.strip, said[:1])) else []), bool(tag[1])
    if not start:
        return text, ""
    (thought if is_open else said).append(text[start:])
    return "".join(said).strip(), "\n".join(filter(None, map(str.strip, thought)))


def _is_json(text: str, start: int) -> bool:
    looks_so = text[start : start + 20].lstrip().startswith("{")
    return looks_so and isinstance(decode(text[start:]), dict)


def binding(request: Request, place: int) -> str:
    """A hash of all that comes before an entry.

    Claude signs its thinking together with that, and refuses it back once any of it has changed.
    """
    before = [
        (entry.role, entry.text, entry.tool_calls, entry.tool_results, [i.id for i in entry.images])
        for entry in request.entries[:place]
    ]
    whole = encode([request.system, request.tools, request.schema, before])
    return hashlib.sha256(whole).hexdigest()[:16]
