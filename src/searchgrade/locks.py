"""Advisory locks. The kernel releases them when their holder dies, so none is ever stale."""

import fcntl
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def acquire(path: Path, waiting_for: str | None = None) -> int:
    """Lock an existing file or folder, and return the descriptor that holds the lock."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        if waiting_for:
            print(f"Waiting for {waiting_for} ...", file=sys.stderr)
        fcntl.flock(descriptor, fcntl.LOCK_EX)
    return descriptor


@contextmanager
def locked(path: Path, waiting_for: str | None = None) -> Iterator[None]:
    descriptor = acquire(path, waiting_for)
    try:
        yield
    finally:
        os.close(descriptor)


def is_locked(path: Path) -> bool:
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(descriptor)
    return False
