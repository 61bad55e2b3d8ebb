"""Writes hubbub/settings/options.py from the definition: `make options`.

A type checker reads a function's keywords only from a TypedDict that is written out.
"""

import re
from pathlib import Path
from typing import get_type_hints

from hubbub.settings import definition

TARGET = Path(definition.__file__).with_name("options.py")
START = "    # Written by `make options`, from definition.py.\n"


def source():
    lines = []
    for name, hint in get_type_hints(definition.Settings).items():
        plain = hint.__name__ if type(hint) is type else str(hint).replace("typing.", "")
        plain = re.sub(r"^(?:Optional|Union)\[(.*)\]$", r"\1", plain).replace("'", '"')
        plain = re.sub(r", (?![^\[]*\])", " | ", plain).replace("NoneType", "None")
        takes = definition.FLAGS[name].takes or plain.removesuffix(" | None")
        lines.append(f"    {name}: {takes} | None\n")
    return TARGET.read_text().partition(START)[0] + START + "".join(lines)


if __name__ == "__main__":
    TARGET.write_text(source())
