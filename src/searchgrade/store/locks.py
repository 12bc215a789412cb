"""Advisory locks. The kernel releases them when their holder dies, so none is ever stale."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from searchgrade.terminal import tell


def acquire(path: Path, waiting_for: str | None = None, *, shared: bool = False) -> int:
    """Lock an existing file or folder, and return the descriptor that holds the lock."""
    descriptor, kind = os.open(path, os.O_RDONLY), fcntl.LOCK_SH if shared else fcntl.LOCK_EX
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        if waiting_for:
            tell(f"Waiting for {waiting_for} ...")
        fcntl.flock(descriptor, kind)
    return descriptor


@contextmanager
def locked(path: Path, waiting_for: str | None = None, *, shared: bool = False) -> Iterator[None]:
    descriptor = acquire(path, waiting_for, shared=shared)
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
