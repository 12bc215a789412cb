"""Advisory locks. The kernel releases them when their holder dies, so none is ever stale."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from searchgrade.terminal import tell


def lock_file(path: Path) -> Path:
    """Return the path, after making it an empty file that any user can lock."""
    with suppress(FileExistsError):
        path.touch(exist_ok=False)
        path.chmod(0o666)
    return path


def lock_in(folder: Path) -> Path:
    """Return the file that stands for a folder. On NFS, a lock on the folder would hold on one node only."""
    folder.mkdir(parents=True, exist_ok=True)
    return lock_file(folder / ".lock")


def acquire(path: Path, waiting_for: str | None = None, *, shared: bool = False) -> int:
    """Lock an existing file or folder, and return the descriptor that holds the lock."""
    # NFS gives an exclusive lock only on a file that is open for writing.
    mode = os.O_RDWR if path.is_file() and os.access(path, os.W_OK) else os.O_RDONLY
    descriptor, kind = os.open(path, mode), fcntl.LOCK_SH if shared else fcntl.LOCK_EX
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
