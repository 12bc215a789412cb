"""SHA-256 digests of values and files. A large file that has not changed is not read again."""

import hashlib
import json
import os
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from searchgrade.errors import GradingError
from searchgrade.files import write_atomically

_REMEMBER_FROM_BYTES = 1 << 20
_PROGRESS_FROM_BYTES = 1 << 29


def digest_of(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()


def _identity(status: os.stat_result) -> list[int]:
    """A program can put back a file's mtime, but not its ctime."""
    return [status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def _sha256(path: Path, size: int) -> str:
    with path.open("rb") as file:
        if size < _PROGRESS_FROM_BYTES:
            return hashlib.file_digest(file, "sha256").hexdigest()
        from tqdm import tqdm

        digest, block = hashlib.sha256(), bytearray(1 << 20)
        with tqdm(desc=f"hashing {path.name}", total=size, unit="B", unit_scale=True) as progress:
            while count := file.readinto(block):
                digest.update(memoryview(block)[:count])
                progress.update(count)
        return digest.hexdigest()


def file_digest(path: Path, cache: Path) -> str:
    status = path.stat()
    if status.st_size < _REMEMBER_FROM_BYTES:
        return _sha256(path, status.st_size)
    note = cache / "digests" / digest_of(path.resolve())
    identity = digest_of(_identity(status))
    if note.exists() and (known := note.read_text().split())[:1] == [identity]:
        return known[1]
    # A write in the same clock tick as the last one would leave ctime as it is, so let that tick pass.
    tick_seconds = 0.02 if status.st_ctime_ns % 10**9 else 2.0
    time.sleep(min(tick_seconds, max(0.0, status.st_ctime + tick_seconds - time.time())))
    digest = _sha256(path, status.st_size)
    if _identity(path.stat()) != _identity(status):
        raise GradingError(f"{path} changed while it was being read. Run again once it is complete.")
    write_atomically(note, f"{identity} {digest}".encode())
    return digest


def source_digest(files: Iterable[Path], root: Path) -> str:
    """For source code: small files, named relative to `root` so that a moved checkout is the same."""
    return digest_of([(file.relative_to(root), _sha256(file, 0)) for file in sorted(files)])
