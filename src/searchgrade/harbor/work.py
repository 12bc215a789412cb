"""Packing an agent's work in its container, and unpacking it on the host. Neither end is trusted."""

import errno
import os
import shlex
import shutil
import stat
import tarfile
from pathlib import Path, PurePath

from searchgrade.errors import Reason, Rejection
from searchgrade.store import trees

MAX_BYTES = 4 << 30
_OF_ODD_NAMES = (errno.EEXIST, errno.ENAMETOOLONG, errno.ENOENT, errno.EMLINK, errno.EINVAL)
_MISSING, _SPECIAL, _LARGE = 71, 72, 73
_FAULTS = {
    _MISSING: "is not a folder",
    _SPECIAL: "holds a FIFO, a socket or a device",
    _LARGE: f"holds more than {MAX_BYTES >> 30} GiB or {trees.MAX_ENTRIES:,} files",
}


def fault(status: int | None = None) -> Rejection:
    """Return the rejection for an exit status of the packing command, or for work that is unreadable."""
    return Rejection(Reason.INVALID_SUBMISSION, f"The work {_FAULTS.get(status or 0, 'could not be read')}.")


def packing_command(app: str, archive: str) -> str:
    """Return the shell command that packs the work. It refuses early what `unpack` would refuse later."""
    folder, skipped = shlex.quote(app), "--exclude=.git --exclude=__pycache__"
    return "\n".join(
        [
            f"[ ! -L {folder} ] && cd {folder} || exit {_MISSING}",
            f'[ -z "$(find . -name .git -prune -o ! -type f,d,l -print -quit)" ] || exit {_SPECIAL}',
            f'[ "$(du -sb {skipped} . | cut -f1)" -le {MAX_BYTES} ] || exit {_LARGE}',
            # Status 1 says that a file changed while it was read.
            f"tar -cf {shlex.quote(archive)} {skipped} . || [ $? = 1 ]",
        ]
    )


def is_plain_file(path: Path, max_bytes: int) -> bool:
    return (
        os.path.lexists(path)
        and stat.S_ISREG((status := path.lstat()).st_mode)
        and status.st_size <= max_bytes
    )


def unpack(archive: Path, folder: Path) -> None:
    """Unpack into a new folder. Links stay text, and nothing is written through one. Raises Rejection."""
    if not is_plain_file(archive, 2 * MAX_BYTES):
        raise fault()
    folder.mkdir()
    try:
        with tarfile.open(archive, "r:") as members:
            _unpack(members, folder)
    except (tarfile.TarError, ValueError, RecursionError) as error:
        raise fault() from error
    except OSError as error:
        if error.errno in _OF_ODD_NAMES:
            raise fault() from error
        raise


def _unpack(members: tarfile.TarFile, folder: Path) -> None:
    folders, sizes, total_bytes = {PurePath()}, dict[PurePath, int](), 0
    for count, member in enumerate(members):
        path, original = PurePath(member.name), PurePath(member.linkname)
        if member.isdir() and path in folders:
            continue
        if path.parent not in folders or path.name == ".." or len(path.parts) > trees.MAX_DEPTH:
            raise fault()
        total_bytes += sizes.get(original, 0) if member.islnk() else max(member.size, 0)
        if total_bytes > MAX_BYTES or count > trees.MAX_ENTRIES:
            raise fault(_LARGE)
        if member.isdir():
            (folder / path).mkdir()
            folders.add(path)
        elif member.issym():
            (folder / path).symlink_to(member.linkname)
        elif member.islnk() and original in sizes:
            (folder / path).hardlink_to(folder / original)
        elif member.isreg() and (content := members.extractfile(member)):
            with (folder / path).open("xb") as file:
                shutil.copyfileobj(content, file)
            (folder / path).chmod(0o755 if member.mode & 0o111 else 0o644)
            sizes[path] = member.size
        else:
            raise fault(_SPECIAL)
