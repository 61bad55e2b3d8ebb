"""Characters of the symbol fonts, which Office files store under the codes of others.

In Symbol, `m` is µ. Read as it is stored, or left out, 5 µg would be 5 mg or 5 g.
"""

from string import ascii_letters


def _table(codes: str, signs: str) -> dict[int, str]:
    return dict(zip(bytes.fromhex(codes), signs, strict=True))


_GREEK = "αβχδεφγηιϕκλμνοπθρστυϖωξψζΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ"
_FONTS = {
    "symbol": {ord(same): same for same in "!#%&()+,./0123456789:;<=>?[]_{|}~"}
    | _table(ascii_letters.encode().hex(), _GREEK)
    | _table("2a 2d 40 a2 a3 a5 ab ac ad ae af b0 b1 b2 b3 b4 b5 b6", "*−≅′≤∞↔←↑→↓°±″≥×∝∂")
    | _table("b7 b8 b9 ba bb bc be c6 ce d2 d3 d4 d6 d7 de e2 e3 e4 e5", "•÷≠≡≈…—∅∈®©™√⋅⇒®©™∑"),
    "wingdings": _table("6c 6e 6f 71 78 9f a7 a8 d8 df e0 e8 fb fc fd fe", "●■☐☐☒•▪☐➢←→→✗✓☒☑"),
    "wingdings 2": _table("4f 50 51 52 53 54 a3", "✗✓☒☑☒☒☐"),
}


def in_font(text: str, font: str | None) -> str:
    """What `text` shows in `font`. A sign that is not known here becomes U+FFFD."""
    if (signs := _FONTS.get((font or "").lower())) is None:
        return text

    def shown(character: str) -> str:
        code = ord(character) - 0xF000 * ("\uf000" <= character <= "\uf0ff")
        return chr(code) if code <= 0x20 or code > 0xFF else signs.get(code, "\ufffd")

    return "".join(map(shown, text))
