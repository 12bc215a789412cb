"""Folders that must not outlast their maker: cgroups and scratch space.

The maker holds a lock on each. One that nobody holds was left by a process that was killed, and the next
maker removes it.
"""

import os
import platform
import secrets
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from searchgrade.store.locks import acquire, is_locked, locked

PREFIX = "searchgrade-box-"
# Where nodes share a folder over NFS, none sees the others' locks, so each sweeps only its own.
_OF_THIS_NODE = f"{PREFIX}{zlib.crc32(platform.node().encode()):08x}-"
_IN_MEMORY, _ROOM_BYTES = Path("/dev/shm"), 1 << 30


def sweep(parent: Path, remove: Callable[[Path], None]) -> None:
    """Remove the folders that killed processes left in this one."""
    with locked(parent):
        for folder in parent.glob(f"{_OF_THIS_NODE}*"):
            with suppress(OSError):  # its maker has just removed it, or it is another user's
                if folder.lstat().st_uid == os.geteuid() and not is_locked(folder):
                    remove(folder)


@contextmanager
def temporary_folder(parent: Path, remove: Callable[[Path], None], mode: int = 0o755) -> Iterator[Path]:
    sweep(parent, remove)
    folder = parent / f"{_OF_THIS_NODE}{secrets.token_hex(6)}"
    with locked(parent):  # or a sweep could take the folder before its lock is held
        folder.mkdir(mode)
        descriptor = acquire(folder)
    try:
        yield folder
    finally:
        remove(folder)
        os.close(descriptor)


def scratch_parents() -> list[Path]:
    """Return where scratch folders may be. The last is in memory, if there is room, where files cost less."""
    with suppress(OSError):
        if os.access(_IN_MEMORY, os.W_OK) and shutil.disk_usage(_IN_MEMORY).free > _ROOM_BYTES:
            return [Path(tempfile.gettempdir()), _IN_MEMORY]
    return [Path(tempfile.gettempdir())]


@contextmanager
def scratch_folder(*, is_small: bool = False) -> Iterator[Path]:
    with temporary_folder(scratch_parents()[-1 if is_small else 0], shutil.rmtree, 0o700) as folder:
        yield folder
