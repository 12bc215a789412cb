"""Putting the page cache into a known state. Pages that someone else loaded would be free memory."""

import ctypes
import mmap
import os
from contextlib import suppress
from pathlib import Path

import numpy as np

from searchgrade.sandbox.host import IS_LINUX

_WINDOW_BYTES = 64 << 20  # mapped pages count as this process's memory


def drop(path: Path) -> None:
    if IS_LINUX:
        with path.open("rb") as file:
            os.fdatasync(file)  # dirty pages are not dropped
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def load(path: Path) -> None:
    """In large pages where the file system has them: their size changes what a mapping costs its reader."""
    with path.open("rb") as file:
        size = path.stat().st_size
        for start in range(0, size, _WINDOW_BYTES):
            length = min(_WINDOW_BYTES, size - start)
            with mmap.mmap(file.fileno(), length, access=mmap.ACCESS_READ, offset=start) as window:
                with suppress(AttributeError, OSError):  # not every kernel has them
                    window.madvise(mmap.MADV_HUGEPAGE)
                window[:: mmap.PAGESIZE]


def cached_bytes(path: Path) -> int | None:
    """How much of the file is in memory, or None if the kernel will not say."""
    status = path.stat()
    # For a file that the caller neither owns nor may write, mincore claims that every page is there.
    if not IS_LINUX or not (status.st_uid == os.geteuid() or os.access(path, os.W_OK)):
        return None
    if status.st_size == 0:
        return 0
    mapped = np.memmap(path, mode="r")
    pages = np.zeros(-(-mapped.size // mmap.PAGESIZE), np.uint8)
    failed = ctypes.CDLL(None).mincore(
        ctypes.c_void_p(mapped.ctypes.data), ctypes.c_size_t(mapped.size), ctypes.c_void_p(pages.ctypes.data)
    )
    return None if failed else min(int(np.count_nonzero(pages & 1)) * mmap.PAGESIZE, status.st_size)
