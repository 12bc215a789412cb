"""SHA-256 digests of values, files and folders. What has not changed is not read again."""

import hashlib
import json
import os
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from searchgrade.errors import GradingError
from searchgrade.store.files import write_atomically
from searchgrade.store.private import private_folder
from searchgrade.terminal import progress_bar

_REMEMBER_FROM_BYTES = 1 << 20
_PROGRESS_FROM_BYTES = 1 << 29


def digest_of(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()


def _identity(statuses: Iterable[os.stat_result]) -> str:
    """Return what changes whenever one of these files does.

    A program can put back a file's mtime, but not its ctime. The device's number is left out, since each
    client of an NFS server has its own.
    """
    fields = [(one.st_ino, one.st_size, one.st_mtime_ns, one.st_ctime_ns) for one in statuses]
    return digest_of(fields)


def _sha256(path: Path | str) -> str:
    with open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        if size < _PROGRESS_FROM_BYTES:
            return hashlib.file_digest(file, "sha256").hexdigest()
        digest, block = hashlib.sha256(), bytearray(1 << 20)
        with progress_bar(
            desc=f"hashing {os.path.basename(path)}", total=size, unit="B", unit_scale=True
        ) as bar:
            while count := file.readinto(block):
                digest.update(memoryview(block)[:count])
                bar.update(count)
        return digest.hexdigest()


def _note(place: Path) -> Path:
    return private_folder() / "digests" / digest_of(place.resolve())


def forget_digest(path: Path) -> None:
    """Make sure that the file is read again for its next digest."""
    _note(path).unlink(missing_ok=True)


def _remembered(place: Path, files: Sequence[Path | str], compute: Callable[[], str]) -> str:
    """Return what `compute` gave when these files were last as they are now, or else call it.

    The notes are the user's own, since whoever can write to a shared cache could forge them there.
    """
    statuses = [os.stat(file) for file in files]
    note, identity = _note(place), _identity(statuses)
    if note.exists() and (known := note.read_text().split())[:1] == [identity]:
        return known[1]
    # A write in the same clock tick as the last one would leave ctime as it is, so let that tick pass.
    newest_ns = max((status.st_ctime_ns for status in statuses), default=0)
    tick_seconds = 0.02 if newest_ns % 10**9 else 2.0
    time.sleep(min(tick_seconds, max(0.0, newest_ns / 1e9 + tick_seconds - time.time())))
    digest = compute()
    if _identity(map(os.stat, files)) != identity:
        raise GradingError(f"{place} changed while it was being read. Run again once it is complete.")
    write_atomically(note, f"{identity} {digest}".encode())
    return digest


def file_digest(path: Path) -> str:
    if path.stat().st_size < _REMEMBER_FROM_BYTES:
        return _sha256(path)
    return _remembered(path, [path], lambda: _sha256(path))


def files_digest(folder: Path, files: Sequence[str]) -> str:
    """Return one digest of many files beneath a folder, which is the same wherever that folder lies."""
    start = len(str(folder))

    def content(file: str) -> str | None:
        return _sha256(file) if os.access(file, os.R_OK) else None

    def contents() -> str:
        # Threads would only queue for the interpreter on small files, and most bytes are in a few large ones.
        large = [file for file in files if os.path.getsize(file) >= _REMEMBER_FROM_BYTES]
        with ThreadPoolExecutor() as pool:
            begun = {file: pool.submit(content, file) for file in large}
            small = {file: content(file) for file in files if file not in begun}
            return digest_of([small[file] if file in small else begun[file].result() for file in files])

    return digest_of([file[start:] for file in files], _remembered(folder, files, contents))


def source_digest(files: Iterable[Path], root: Path) -> str:
    """Return a digest of small files, named relative to `root` so that a moved checkout is the same."""
    return digest_of([(file.relative_to(root), _sha256(file)) for file in sorted(files)])
