"""A model's private reasoning: keeping it out of the answer, and knowing when it may go back."""

import hashlib
import re

from hubbub.models.protocol import Request
from hubbub.models.wire import decode, encode

_NAMES = "think|thinking|thought|reasoning|seed:think"
_OPENS = rf"<(?:{_NAMES})>|\[THINK\]|◁think▷|<\|channel\|>analysis<\|message\|>"
_CLOSES = rf"</(?:{_NAMES})>|\[/THINK\]|◁/think▷|<\|channel\|>final<\|message\|>"
_TAG = re.compile(rf"({_OPENS})|{_CLOSES}")


def split_reasoning(text: str) -> tuple[str, str]:
    """What was said, and what was thought.

    A chat template may have written the opening tag, so all before a lone closing one is thought.
    So is all after an opening one that never closes. Tags inside a JSON answer are its own words.
    """
    said: list[str] = []
    thought: list[str] = []
    start, is_open = 0, False
    for tag in _TAG.finditer(text):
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
