"""Guess the encoding of bytes that do not say, and are not UTF-8.

The detector goes by the statistics of languages. A table of prices or names gives it almost none,
and it then takes £ for a letter of DOS Greek as readily as for what Excel wrote. So bytes that read
well in Windows' Western encoding are held to that one and its nearest kin.
"""

import re

_SAMPLE_BYTES = 200_000
_KIN = ("Windows-1252", "Windows-1250", "Windows-1254", "Windows-1257")
_SMALL, _CAPITAL = "ß-öø-ÿœ", "À-ÖØ-ÞŒ"
_ACCENTED = _SMALL + _CAPITAL
_LETTER = f"[A-Za-z{_ACCENTED}]"
_WESTERN = re.compile(
    "|".join(
        [
            r"[\t\n\f\r\x1a -~]+",
            # One or two accented letters in a word of plain ones, or a word such as "à".
            f"(?<=[a-z])[{_SMALL}]{{1,2}}(?![{_ACCENTED}])",
            f"(?<=[A-Z])[{_ACCENTED}]{{1,2}}(?![{_ACCENTED}])",
            f"(?<!{_LETTER})(?:[{_ACCENTED}]{{1,2}}(?=[A-Za-z])|[àåéèÀÉÈØ](?!{_LETTER}))",
            # Signs, each where it belongs.
            "[’–—…\xa0]",
            f"(?<!{_LETTER})[‘“„«¿¡•§©°±µ×÷·¼½¾]",
            f"[“”»®™°ºª€£¥¢](?!{_LETTER})",
            r"(?<=[m\d])[²³](?![a-z])",
        ]
    )
)


def guess_encoding(data: bytes) -> str | None:
    """None if the bytes are not text."""
    import chardet

    # Only lines that are not ASCII tell encodings apart, and they may come late in a file.
    if len(data) > 100_000 and b"\0" not in data:
        data = b"\n".join(line for line in data.splitlines() if not line.isascii()) or data
    sample = data[:_SAMPLE_BYTES]
    western = sample.decode("cp1252", "replace")
    if _WESTERN.sub("", western):
        return chardet.detect(data, prefer_superset=True)["encoding"]
    if len(re.findall(f"[{_ACCENTED}]", western)) < 3:  # too few to tell a language by
        return "cp1252"
    signs = "".join(set(re.sub(_LETTER, "", western)))
    for guess in chardet.detect_all(sample, ignore_threshold=True, prefer_superset=True):
        name = guess["encoding"] or ""
        if name in _KIN and signs.encode("cp1252").decode(name, "replace") == signs:
            return name
    return "cp1252"
