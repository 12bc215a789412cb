"""Keeping a submission from reading memory that it does not pay for.

The kernel charges a cached page to whoever loaded it. So the data and the submission's own files are dropped
from the page cache first, and since that can fail without a word, what stayed is counted.
"""

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from searchgrade.errors import GradingError, Reason, Rejection
from searchgrade.harness.call_log import CallLog
from searchgrade.sandbox import pagecache
from searchgrade.sandbox.session import Sandbox, open_sandbox
from searchgrade.sandbox.spec import Spec
from searchgrade.store import trees

_TOLERATED_DATA_BYTES = 8 << 20
_TOLERATED_OWN_BYTES = 1 << 20
_LEAST_MEMORY_BYTES = 32 << 20


class FreeMemory(GradingError):
    """Another program holds the data in the page cache. That may pass."""


@contextmanager
def sandbox_without_free_memory(
    spec: Spec, data: list[Path], app: Path, log: CallLog, *, drops: bool
) -> Iterator[Sandbox]:
    """Open a sandbox that must load the data and its own files itself, unless `drops` is false."""
    if drops:
        log.header["corpus_cached_bytes"] = _drop_data(data)
        spec = dataclasses.replace(spec, memory_bytes=_less_own_files(spec.memory_bytes, app))
    else:
        cached = [pagecache.cached_bytes(file) for file in data]
        log.header["corpus_cached_bytes"] = None if None in cached else sum(filter(None, cached))
    with open_sandbox(spec) as sandbox:
        yield sandbox
    # What the submission loaded itself cannot exceed its limit.
    if drops and "memory_bytes" in sandbox.limits:
        _require_few(sum(pagecache.cached_bytes(file) or 0 for file in data) - sandbox.memory_bytes)


def _drop_data(files: list[Path]) -> int:
    stayed = {file: pagecache.stays_cached_bytes(file) for file in files}
    largest = max(stayed, key=stayed.__getitem__)
    if sum(stayed.values()) > _TOLERATED_DATA_BYTES and (kind := pagecache.memory_file_system(largest)):
        raise GradingError(
            f"{largest} is on {kind}, which gives a submission memory outside its limit, so there is no "
            "measurement. Put the data and `cache` on another file system, such as ext4 or XFS."
        )
    _require_few(sum(stayed.values()))
    return sum(stayed.values())


def _require_few(free_bytes: int) -> None:
    if free_bytes > _TOLERATED_DATA_BYTES:
        raise FreeMemory(
            f"another program held {free_bytes:,} bytes of the corpus in the page cache, as free memory for "
            "the submission. End the program that maps or reads it."
        )


def _less_own_files(memory_bytes: int, app: Path) -> int:
    """Return the limit less the submission's files that cannot be dropped, so that it pays for those too."""
    stayed = sum(map(pagecache.stays_cached_bytes, trees.files_in(app)))
    if stayed <= _TOLERATED_OWN_BYTES:
        return memory_bytes
    if memory_bytes - stayed < _LEAST_MEMORY_BYTES:
        raise Rejection(
            Reason.OUT_OF_MEMORY,
            f"The submission's own {stayed:,} bytes stay in memory where `results` lies, and the limit is "
            f"{memory_bytes:,}.",
        )
    return memory_bytes - stayed
