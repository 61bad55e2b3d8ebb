"""One writer to a folder. The system drops the lock when its holder dies."""

import fcntl
import os
import time
from pathlib import Path

from hubbub.errors import BadInput


def acquire(folder: Path) -> int:
    """Lock the folder itself, so that no file is made. Close the descriptor to unlock."""
    descriptor = os.open(folder, os.O_RDONLY)
    for _ in range(20):  # A reader's probe holds it for a moment.
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return descriptor
        except BlockingIOError:
            time.sleep(0.02)
    os.close(descriptor)
    raise BadInput(
        f"Another process is writing to {folder}.", "Wait for it to end, or stop it.", "locked"
    )


def check_free(folder: Path) -> None:
    if is_locked(folder):
        os.close(acquire(folder))


def is_locked(folder: Path) -> bool:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        return False
    except BlockingIOError:
        return True
    finally:
        os.close(descriptor)
