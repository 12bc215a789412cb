"""Putting the page cache into a known state. Pages that someone else loaded would be free memory."""

import ctypes
import mmap
import os
from contextlib import suppress
from pathlib import Path

import numpy as np

from searchgrade.sandbox.host import IS_LINUX

_WINDOW_BYTES = 64 << 20  # mapped pages count as this process's memory
_LIBC = ctypes.CDLL(None)
_SAMPLES = 256
_RWF_NOWAIT = 8  # which os.preadv does not take in conda's Python
TMPFS = "a tmpfs"
# By statfs(2)'s magic numbers. ZFS has a cache of its own, beside the page cache.
_IN_MEMORY = {0x01021994: TMPFS, 0x858458F6: "a ramfs", 0x2FC12FC1: "ZFS"}


def drop(path: Path) -> None:
    if IS_LINUX:
        with path.open("rb") as file:
            with suppress(OSError):  # a read-only file system may refuse, and has nothing to write
                os.fdatasync(file)  # dirty pages are not dropped
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def load(path: Path) -> None:
    """Read a file into the page cache.

    It takes large pages where it can, since their size changes what a mapping costs its reader.
    """
    with path.open("rb") as file:
        size = path.stat().st_size
        for start in range(0, size, _WINDOW_BYTES):
            length = min(_WINDOW_BYTES, size - start)
            with mmap.mmap(file.fileno(), length, access=mmap.ACCESS_READ, offset=start) as window:
                with suppress(AttributeError, OSError):  # not every kernel has them
                    window.madvise(mmap.MADV_HUGEPAGE)
                window[:: mmap.PAGESIZE]


def memory_file_system(path: Path) -> str | None:
    """Return the name of the path's file system if that keeps files in memory that no cgroup pays for."""
    status = ctypes.create_string_buffer(256)
    if not IS_LINUX or _LIBC.statfs(os.fsencode(path), status):
        return None
    return _IN_MEMORY.get(ctypes.c_ulong.from_buffer(status).value)


def stays_cached_bytes(path: Path) -> int:
    """Drop a file from the page cache, and return how much of it is in memory all the same."""
    drop(path)
    if memory_file_system(path):
        return path.stat().st_size
    counted = cached_bytes(path)
    return _sampled_bytes(path) if counted is None else counted


def _sampled_bytes(path: Path) -> int:
    """Estimate what is cached by reading pages on condition that they are there."""
    size, byte, found = path.stat().st_size, ctypes.c_char(), 0
    vector = (ctypes.c_size_t * 2)(ctypes.addressof(byte), 1)
    places = range(0, size, max(size // _SAMPLES, 4 << 20))
    with path.open("rb") as file, suppress(AttributeError):  # not every system can
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_RANDOM)
        for place in places:
            found += _LIBC.preadv2(file.fileno(), vector, 1, ctypes.c_long(place), _RWF_NOWAIT) == 1
    drop(path)  # a miss starts a read
    return size * found // max(1, len(places))


def cached_bytes(path: Path) -> int | None:
    """Return how much of the file is in the page cache, or None if the kernel will not say."""
    status = path.stat()
    # For a file that the caller neither owns nor may write, mincore claims that every page is there.
    if not IS_LINUX or not (status.st_uid == os.geteuid() or os.access(path, os.W_OK)):
        return None
    if status.st_size == 0:
        return 0
    with path.open("rb") as file:
        mapped = np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)
    pages = np.zeros(-(-mapped.size // mmap.PAGESIZE), np.uint8)
    failed = _LIBC.mincore(
        ctypes.c_void_p(mapped.ctypes.data), ctypes.c_size_t(mapped.size), ctypes.c_void_p(pages.ctypes.data)
    )
    return None if failed else min(int(np.count_nonzero(pages & 1)) * mmap.PAGESIZE, status.st_size)
