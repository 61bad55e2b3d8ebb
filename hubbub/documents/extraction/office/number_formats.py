"""A spreadsheet's number as its format shows it: with its currency, unit, zeros and sign."""

import operator
import re
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import lru_cache
from typing import NamedTuple

# The built-in currency formats take their sign from the reader's country, and so have none here.
BUILT_IN = {1: "0", 2: "0.00", 3: "#,##0", 4: "#,##0.00", 9: "0%", 10: "0.00%"}
BUILT_IN |= dict.fromkeys((5, 6, 37, 38, 41, 42), "#,##0")
BUILT_IN |= dict.fromkeys((7, 8, 39, 40, 43, 44), "#,##0.00")

_TOKEN = re.compile(r'"[^"]*"?|\\.|[_*].|\[[^]]*]|general|.', re.IGNORECASE | re.DOTALL)
_CONDITION = re.compile(r"\[(<=|>=|<>|<|>|=)\s*(-?\d+(?:\.\d+)?)]")
_TESTS = {"<": operator.lt, ">": operator.gt, "=": operator.eq, "<>": operator.ne}
_TESTS |= {"<=": operator.le, ">=": operator.ge}
_PLACES = ("0", "#", "?")
_EXACT = Context(prec=400, rounding=ROUND_HALF_UP)


class _Section(NamedTuple):
    """`tokens` are digit places, `.`, `,`, `%`, `general`, or text after a quotation mark."""

    tokens: list[str]
    condition: tuple[str, float] | None


def general(value: float) -> str:
    return str(value) if isinstance(value, int) else f"{value:.15g}"  # as many digits as Excel


def shown(value: float, code: str, *, exact: bool = False) -> str:
    """With `exact`, the digits that the format would round away are kept."""
    sections = _sections(code)
    if value - value != 0:
        return general(value)
    if not sections:  # A fraction or a power of ten is written out, and keeps its unit.
        unit = re.search(r'[?0]\\? ?"([^"]+)"$', code)
        return f"{general(value)} {unit[1].strip()}" if unit else general(value)
    section, sign = _section_for(value, sections)
    tokens = section.tokens
    places = [index for index, token in enumerate(tokens) if token in _PLACES]
    if not places:
        text = "".join(general(abs(value)) if it == "general" else it.lstrip('"') for it in tokens)
        # A format may hide a number, or show a dash for zero. The number says more.
        return sign + text.strip() if any(map(str.isalnum, text)) else general(value)
    point = tokens.index(".") if "." in tokens else len(tokens)
    whole, decimals = [i for i in places if i < point], [i for i in places if i > point]
    thousands = len(re.match(",*", "".join(tokens[places[-1] + 1 :]))[0])  # type: ignore[index]
    if exact and thousands:
        return general(value)
    size = Decimal(general(abs(value))).scaleb(2 * tokens.count("%") - 3 * thousands)
    rounded = size.quantize(Decimal(1).scaleb(-len(decimals)), context=_EXACT)
    digits, _, part = f"{size if exact and rounded != size else rounded:f}".partition(".")
    out = ["" if it in (*_PLACES, ",", ".") else it.removeprefix('"') for it in tokens]
    digits = digits.lstrip("0").zfill(sum(tokens[i] == "0" for i in whole))
    if whole and "," in tokens[whole[0] : whole[-1]]:
        out[whole[0]] = f"{int(digits or 0):,}"
    else:
        digits = digits or "0"
        for index in reversed(whole[1:]):
            digits, out[index] = digits[:-1], digits[-1:]
        out[(whole or decimals)[0]] = digits
    if part := part.rstrip("0").ljust(sum(tokens[i] == "0" for i in decimals), "0"):
        out[decimals[0] if decimals else whole[-1]] += f".{part}"
    return sign + " ".join("".join(out).split())


def _section_for(value: float, sections: list[_Section]) -> tuple[_Section, str]:
    minus = "-" * (value < 0)
    if any(section.condition for section in sections):
        for section in sections:
            if not section.condition or _TESTS[section.condition[0]](value, section.condition[1]):
                return section, "" if {'"-', '"('} & set(section.tokens[:2]) else minus
    elif value < 0 and len(sections) > 1:
        # A negative that is shown only by its colour would lose its sign.
        marks = "".join(it for it in sections[1].tokens if it not in sections[0].tokens)
        return sections[1], "" if re.search("[-−(△▲]", marks) else minus
    elif value == 0 and len(sections) > 2:
        return sections[2], ""
    return sections[0], minus


@lru_cache(maxsize=1024)
def _sections(code: str) -> list[_Section]:
    """None for a format of dates, fractions or powers of ten, or of text."""
    sections = [_Section([], None)]
    for token in _TOKEN.findall(code[:255]):
        tokens = sections[-1].tokens
        if token == ";":
            sections.append(_Section([], None))
        elif condition := _CONDITION.fullmatch(token):
            sections[-1] = _Section(tokens, (condition[1], float(condition[2])))
        elif token.startswith("[$"):
            tokens.append(f'"{token[2:-1].partition("-")[0]}')
        elif token[0] in '"\\':
            tokens.append(f'"{token[1:].rstrip(chr(34))}')
        elif token.lower() in (*_PLACES, ".", ",", "%", "general"):
            tokens.append(token.lower())
        elif token.lower() in "ymdhse/@" and len(sections) < 4:
            return []
        elif token[0] not in "[_*":
            tokens.append(f'"{token}')
    return sections[:3]
