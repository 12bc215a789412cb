"""Walking and copying a folder that is not trusted: a submission, or the index that it built."""

import os
import shutil
import stat
import tarfile
from collections.abc import Container, Iterable
from dataclasses import dataclass
from pathlib import Path

MAX_ENTRIES = 100_000
MAX_DEPTH = 64
MAX_PATH_BYTES = 2048


class TooLarge(Exception):
    pass


@dataclass(frozen=True)
class Entry:
    path: str
    mode: int
    size: int
    mtime: float
    link: str | None

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def is_file(self) -> bool:
        return stat.S_ISREG(self.mode)

    @property
    def is_executable(self) -> bool:
        return bool(self.mode & 0o111)


def walk(
    root: Path, max_bytes: int, *, skip: Container[str] = (), follow: bool = False, unlock: bool = False
) -> list[Entry]:
    """Files, folders and links, each after its parent. FIFOs and sockets are passed over, never opened.

    Files count by logical size. `unlock` makes entries readable once their modes have been noted.
    """
    entries: list[Entry] = []
    pending, total_bytes, seen = [""], 0, 0
    while pending:
        folder = pending.pop()
        with os.scandir(root / folder) as listing:
            for item in listing:
                if item.name in skip:
                    continue
                path, status = os.path.join(folder, item.name), item.stat(follow_symlinks=follow)
                link = os.readlink(item.path) if stat.S_ISLNK(status.st_mode) else None
                size = status.st_size if stat.S_ISREG(status.st_mode) else 0
                entry = Entry(path, status.st_mode, size, status.st_mtime, link)
                total_bytes, seen = total_bytes + size, seen + 1
                _require_small(path, seen, total_bytes, max_bytes)
                if unlock and (entry.is_file or entry.is_folder):
                    os.chmod(item.path, 0o700)
                if entry.is_folder:
                    pending.append(path)
                if entry.is_folder or entry.is_file or link is not None:
                    entries.append(entry)
    return sorted(entries, key=lambda entry: entry.path)


def _require_small(path: str, entries: int, total_bytes: int, max_bytes: int) -> None:
    if total_bytes > max_bytes:
        raise TooLarge(f"holds at least {total_bytes:,} bytes, and the limit is {max_bytes:,}")
    if entries > MAX_ENTRIES:
        raise TooLarge(f"has more than {MAX_ENTRIES:,} files and folders")
    if path.count("/") >= MAX_DEPTH or len(os.fsencode(path)) > MAX_PATH_BYTES:
        raise TooLarge(f"has a path of more than {MAX_DEPTH} levels or {MAX_PATH_BYTES} bytes")


def copy(root: Path, entries: Iterable[Entry], target: Path) -> None:
    """Into an empty folder that anyone may read. Of the modes, only the right to execute is kept."""
    target.mkdir(parents=True, exist_ok=True)
    target.chmod(0o755)
    for entry in entries:
        path = target / entry.path
        if entry.link is not None:
            path.symlink_to(entry.link)
            continue
        if entry.is_folder:
            path.mkdir()
        else:
            # Large writes leave large pages in the cache, as reading the file back later would.
            with (root / entry.path).open("rb") as source, path.open("wb") as copied:
                shutil.copyfileobj(source, copied, 8 << 20)
        path.chmod(0o755 if entry.is_folder or entry.is_executable else 0o644)
        if entry.size >= 1 << 20:
            with path.open("rb") as file:
                os.fsync(file.fileno())  # or the kernel would write it out during a timed call


def pack(root: Path, entries: Iterable[Entry], target: Path) -> None:
    """Into an archive that keeps modes and times. There must be no links."""
    with tarfile.open(target, "w", format=tarfile.GNU_FORMAT) as archive:
        for entry in entries:
            member = tarfile.TarInfo(entry.path)
            member.mode, member.size = entry.mode & 0o777, entry.size
            member.mtime = min(max(int(entry.mtime), 0), 2**33 - 1)
            if entry.is_folder:
                member.type = tarfile.DIRTYPE
                archive.addfile(member)
            else:
                with (root / entry.path).open("rb") as file:
                    archive.addfile(member, file)


def is_compiled(root: Path, entry: Entry) -> bool:
    if not entry.is_file:
        return False
    with (root / entry.path).open("rb") as file:
        return file.read(4) == b"\x7fELF" or entry.path.endswith((".pyc", ".pyd", ".so"))
