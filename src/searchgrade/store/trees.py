"""Walking and copying a folder that is not trusted: a submission, or the index that it built.

No function here follows a symbolic link, so nothing in such a folder can lead to another file of the host.
"""

import errno
import math
import mmap
import os
import secrets
import stat
import tarfile
import time
from collections.abc import Container, Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

MAX_ENTRIES = 100_000
MAX_DEPTH = 64
MAX_PATH_BYTES = 2048
_COPY_BYTES = 8 << 20  # large writes leave large pages in the cache, as reading the file back later would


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
    def is_fifo(self) -> bool:
        return stat.S_ISFIFO(self.mode)

    @property
    def is_executable(self) -> bool:
        return bool(self.mode & 0o111)


def walk(
    root: Path,
    max_bytes: float = math.inf,
    *,
    skip: Container[str] = (),
    unlock: bool = False,
    fifos: bool = False,
) -> list[Entry]:
    """Return the files, folders and links, each after its parent. Sockets are passed over, and FIFOs
    unless `fifos`.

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
                path, status = os.path.join(folder, item.name), item.stat(follow_symlinks=False)
                link = os.readlink(item.path) if stat.S_ISLNK(status.st_mode) else None
                size = status.st_size if stat.S_ISREG(status.st_mode) else 0
                entry = Entry(path, status.st_mode, size, status.st_mtime, link)
                total_bytes, seen = total_bytes + size, seen + 1
                _require_small(path, seen, total_bytes, max_bytes)
                if unlock and (entry.is_file or entry.is_folder):
                    os.chmod(item.path, 0o700)
                if entry.is_folder:
                    pending.append(path)
                if entry.is_folder or entry.is_file or link is not None or (fifos and entry.is_fifo):
                    entries.append(entry)
    return sorted(entries, key=lambda entry: entry.path)


def _require_small(path: str, entries: int, total_bytes: int, max_bytes: float) -> None:
    if total_bytes > max_bytes:
        raise TooLarge(f"holds at least {total_bytes:,} bytes, and the limit is {max_bytes:,}")
    if entries > MAX_ENTRIES:
        raise TooLarge(f"has more than {MAX_ENTRIES:,} files and folders")
    if path.count("/") >= MAX_DEPTH or len(os.fsencode(path)) > MAX_PATH_BYTES:
        raise TooLarge(f"has a path of more than {MAX_DEPTH} levels or {MAX_PATH_BYTES} bytes")


def files_in(root: Path) -> list[Path]:
    return [root / entry.path for entry in walk(root) if entry.is_file]


def open_file(path: Path) -> BinaryIO:
    return open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK))


def copy(root: Path, entries: Iterable[Entry], target: Path, *, consume: bool = False) -> None:
    """Copy into an empty folder that anyone may read. Of the modes, only the right to execute is kept.

    Holes and hard links stay what they are, so the copy takes no more space than the original. With
    `consume`, large originals in a tmpfs are emptied as they are copied, so that memory never holds both.
    """
    target.mkdir(parents=True, exist_ok=True)
    target.chmod(0o755)
    copied: dict[tuple[int, int], Path] = {}
    for entry in (entry for entry in entries if not entry.is_fifo):
        path = target / entry.path
        if entry.link is not None:
            path.symlink_to(entry.link)
            continue
        if entry.is_folder:
            path.mkdir()
        else:
            with open_file(root / entry.path) as source:
                status = os.fstat(source.fileno())
                if (first := copied.setdefault((status.st_dev, status.st_ino), path)) != path:
                    with suppress(OSError):  # a file system has only so many links to a file
                        os.link(first, path)
                        continue
                    copied[status.st_dev, status.st_ino] = path
                is_consumed = consume and status.st_nlink == 1 and entry.size > _COPY_BYTES
                _copy_data(source.fileno(), entry.size, path, is_consumed)
        path.chmod(0o755 if entry.is_folder or entry.is_executable else 0o644)


def _copy_data(source: int, size: int, target: Path, consume: bool) -> None:
    with target.open("wb") as file, ExitStack() as stack:
        file.truncate(size)
        if consume:
            writable = stack.enter_context(open(f"/proc/self/fd/{source}", "r+b"))
            mapped = stack.enter_context(mmap.mmap(writable.fileno(), size))
            view = stack.enter_context(memoryview(mapped))
        position = 0
        while (position := _next_data(source, position, size)) < size:
            length = min(os.lseek(source, position, os.SEEK_HOLE), size, position + _COPY_BYTES) - position
            file.seek(position)
            file.write(view[position : position + length] if consume else os.pread(source, length, position))
            if consume:
                mapped.madvise(mmap.MADV_REMOVE, position, length)
            position += length
        if size >= 1 << 20:
            file.flush()
            os.fsync(file)  # or the kernel would write it out during a timed call


def _next_data(descriptor: int, position: int, size: int) -> int:
    try:
        return os.lseek(descriptor, position, os.SEEK_DATA)
    except OSError as error:
        if error.errno != errno.ENXIO:
            raise
        return size


def pack(root: Path, entries: Iterable[Entry], target: Path) -> None:
    """Write an archive that keeps modes and times. There must be no links."""
    with tarfile.TarFile(target, "w", format=tarfile.GNU_FORMAT, copybufsize=1 << 20) as archive:
        # tar gives a folder its mode as soon as it meets a member outside it, so its members stay together.
        for entry in sorted(entries, key=lambda entry: entry.path.split("/")):
            member = tarfile.TarInfo(entry.path)
            member.mode, member.size = entry.mode & 0o777, entry.size
            member.mtime = min(max(int(entry.mtime), 0), 2**33 - 1)
            if entry.is_folder or entry.is_fifo:
                member.type = tarfile.DIRTYPE if entry.is_folder else tarfile.FIFOTYPE
                archive.addfile(member)
            else:
                with open_file(root / entry.path) as file:
                    archive.addfile(member, file)


def clear(root: Path, seconds: float) -> None:
    """Remove what a folder holds, as far as the time allows, though its owner may still be changing it."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(OSError):
            root.chmod(0o755)
            if not _lift(root, root, deadline):
                return


def _lift(folder: Path, root: Path, deadline: float) -> bool:
    """Remove a folder's files, and move its folders up into the root, so that depth costs nothing.

    Says whether there was anything in it.
    """
    found = False
    with os.scandir(folder) as listing:
        for item in listing:
            found = True
            if time.monotonic() > deadline:
                break
            if not item.is_dir(follow_symlinks=False):
                os.unlink(item.path)
                continue
            # By its descriptor, since its name could be made a link at any moment.
            descriptor = os.open(item.path, os.O_PATH | os.O_NOFOLLOW | os.O_DIRECTORY)
            try:
                (held := Path(f"/proc/self/fd/{descriptor}")).chmod(0o700)
                if folder == root:
                    _lift(held, root, deadline)
                    os.rmdir(item.path)
                else:
                    os.rename(item.path, root / secrets.token_hex(8))
            finally:
                os.close(descriptor)
    return found


def starts_with(root: Path, entry: Entry, prefix: bytes) -> bool:
    if not entry.is_file:
        return False
    with open_file(root / entry.path) as file:
        return file.read(len(prefix)) == prefix


def is_compiled(root: Path, entry: Entry) -> bool:
    has_such_name = entry.is_file and entry.path.endswith((".pyc", ".pyd", ".so"))
    return has_such_name or starts_with(root, entry, b"\x7fELF")
