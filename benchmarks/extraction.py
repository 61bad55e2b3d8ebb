"""The CPU time that Hubbub and MarkItDown take to read the PDFs in a folder.

    python benchmarks/extraction.py FOLDER [--peer-python PYTHON]

Each reads every file once to warm up, and then three times, in a process of its own. The figure is
the median round. `--peer-python` is an interpreter with `markitdown[pdf]`, if this one lacks it.
"""

import argparse
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from statistics import median


def hubbub_reader():
    from hubbub.documents.extraction.extract import extract

    return lambda path: extract(path.name, path.read_bytes()).text


def markitdown_reader():
    from markitdown import MarkItDown, MarkItDownException

    converter = MarkItDown()

    def read(path):
        with suppress(MarkItDownException):  # a file with a password
            return converter.convert(path).markdown
        return ""

    return read


def measure(name, folder):
    read, files, rounds = READERS[name](), sorted(folder.glob("*.pdf")), []
    for _ in range(4):
        began = time.process_time()
        texts = list(map(read, files))
        rounds.append(time.process_time() - began)
    found = sum(bool(text.strip()) for text in texts)
    print(f"{name}: {len(files)} PDFs, {found} with text, {median(rounds[1:]):.2f} s of CPU")


READERS = {"Hubbub": hubbub_reader, "MarkItDown": markitdown_reader}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--peer-python", default=sys.executable)
    parser.add_argument("--only", choices=READERS)
    options = parser.parse_args()
    if options.only:
        measure(options.only, options.folder)
    else:
        for name, python in zip(READERS, (sys.executable, options.peer_python), strict=True):
            subprocess.run([python, __file__, options.folder, "--only", name], check=True)
