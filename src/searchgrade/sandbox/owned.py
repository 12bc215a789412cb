"""Folders that must not outlast their maker: cgroups and scratch space.

The maker holds a lock on each. One that nobody holds was left by a process that was killed, and the next
maker removes it.
"""

import os
import secrets
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from searchgrade.locks import acquire, is_locked, locked

PREFIX = "searchgrade-box-"


def sweep(parent: Path, remove: Callable[[Path], None]) -> None:
    with locked(parent):
        for folder in parent.glob(f"{PREFIX}*"):
            with suppress(OSError):  # its maker has just removed it, or it is another user's
                if folder.lstat().st_uid == os.geteuid() and not is_locked(folder):
                    remove(folder)


@contextmanager
def owned_folder(parent: Path, remove: Callable[[Path], None], mode: int = 0o755) -> Iterator[Path]:
    sweep(parent, remove)
    folder = parent / f"{PREFIX}{secrets.token_hex(6)}"
    with locked(parent):  # or a sweep could take the folder before its lock is held
        folder.mkdir(mode)
        descriptor = acquire(folder)
    try:
        yield folder
    finally:
        remove(folder)
        os.close(descriptor)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with owned_folder(Path(tempfile.gettempdir()), shutil.rmtree, 0o700) as folder:
        yield folder
