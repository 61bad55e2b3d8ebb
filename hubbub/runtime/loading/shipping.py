"""Gets a user's modules to a worker on any node. Only Python sources travel."""

import hashlib
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hubbub.errors import BadInput
from hubbub.journal.manifest import Code
from hubbub.runtime.loading.code import MAX_SOURCE_BYTES, load_as, sources
from hubbub.runtime.loading.imports import add_root
from hubbub.runtime.loading.script_values import put_values, with_arguments


@dataclass(frozen=True)
class Shipment:
    module: str
    root: str
    file: str
    files: dict[str, bytes]
    target: str
    is_script: bool
    values: dict[str, Any]


def pack(codes: list[Code]) -> list[Shipment]:
    shipments = {}
    for code in codes:
        if code.root is None or code.file is None:
            continue
        files, root = sources(code), Path(code.root)
        size = sum(map(len, files.values()))
        if size > MAX_SOURCE_BYTES:
            raise BadInput(
                f"The modules of {code.file} are {size:,} bytes, past {MAX_SOURCE_BYTES:,}.",
                "Install the large ones on every node.",
            )
        # Neighbours that have not been imported yet may be, inside a step.
        folder = (root / code.file).parent
        packages = [path.parent for path in sorted(folder.glob("*/__init__.py"))]
        for path in [*sorted(folder.glob("*.py")), *(p for f in packages for p in f.rglob("*.py"))]:
            name = path.relative_to(root).as_posix()
            if (
                name not in files
                and path.is_file()
                and size + path.stat().st_size < MAX_SOURCE_BYTES
            ):
                files[name] = path.read_bytes()
                size += len(files[name])
        shipments[code.module] = Shipment(
            code.module, code.root, code.file, files, code.function, code.is_script, code.values
        )
    return list(shipments.values())


def unpack(shipments: list[Shipment], scratch: Path) -> None:
    """A node that has the same files uses them where they are, beside the user's data."""
    for shipment in shipments:
        root = Path(shipment.root)
        if not all(_holds(root / name, data) for name, data in shipment.files.items()):
            content = hashlib.sha256(repr(shipment.files).encode()).hexdigest()[:12]
            root = scratch / f"hubbub-{os.getpid()}-{content}"
            for name, data in shipment.files.items():
                (root / name).parent.mkdir(parents=True, exist_ok=True)
                (root / name).write_bytes(data)
        if shipment.root in sys.path and str(root) != shipment.root:
            sys.path.remove(shipment.root)
        add_root(root)
        if shipment.module != "__main__" and shipment.module not in sys.modules:
            path, is_script = root / shipment.file, shipment.is_script
            with with_arguments(shipment.values):
                module = load_as(shipment.module, path, shipment.target, as_script=is_script)
            put_values(module, shipment.values)


def _holds(path: Path, data: bytes) -> bool:
    try:
        return path.read_bytes() == data
    except OSError:
        return False
