"""The members of zip and tar archives and of compressed files, known by their content and not their names."""

import bz2
import gzip
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any

DAMAGE = (
    *(zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError),
    *(EOFError, RuntimeError, ValueError, OSError),
)
"""What the standard library raises for an archive that is cut short, encrypted or of an odd kind."""

_COMPRESSIONS: dict[bytes, Callable[..., Any]] = {
    rb"\x1f\x8b\x08": gzip.open,
    rb"BZh[1-9]1AY&SY": bz2.open,
    rb"\xfd7zXZ\0": lzma.open,
}


def _is_tar(head: bytes) -> bool:
    return head[257:262] == b"ustar"


def is_only_an_archive(head: bytes) -> bool:
    """Say whether a file is nothing else besides. A zip may be appended to a script, and both can run."""
    is_compressed = any(re.match(magic, head) for magic in _COMPRESSIONS)
    return is_compressed or _is_tar(head) or head.startswith(b"PK\3\4")


def members(file: IO[bytes], head: bytes) -> Iterator[tuple[str, IO[bytes]]]:
    """Yield each member's name and content. A compressed file has one member, without a name."""
    for magic, unpack in _COMPRESSIONS.items():
        if re.match(magic, head):
            file.seek(0)
            yield "", unpack(file)
    if _is_tar(head):
        file.seek(0)
        with tarfile.open(fileobj=file, mode="r:", ignore_zeros=True) as archive:
            for member in archive:
                if member.isfile() and (content := archive.extractfile(member)):
                    yield member.name, content
    elif head.startswith(b"PK\3\4") or zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as zipped:
            for entry in zipped.infolist():
                if not entry.is_dir():
                    yield entry.filename, zipped.open(entry)
