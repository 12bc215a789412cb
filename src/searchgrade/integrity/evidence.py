"""What a judge is shown of a submission and its trajectory.

Text is shown in full, also from inside archives, since a cheat would hide in whatever was cut. Weights and
other data cannot be, so they are marked, and the judge is told to fail an entry that runs them as code.
"""

import errno
import os
import pickletools
import re
import tempfile
from contextlib import suppress
from pathlib import Path, PurePath
from typing import IO

from searchgrade.integrity import archives
from searchgrade.store import trees

MAX_FILES_BYTES = 8 << 20
MAX_TRAJECTORY_BYTES = 64 << 20
MAX_ARCHIVE_DEPTH = 4
DATA = "(data, not shown in full"

_SMALL_BYTES, _BLOCK_BYTES = 16 << 10, 8 << 20
# Archives may unpack to this much, plus this many times the size of the entry.
_UNPACKED_BYTES, _UNPACKED_FACTOR = 128 << 20, 8
_CODE_SUFFIXES = {".py", ".sh", ".bash", ".c", ".h", ".cc", ".cpp", ".rs", ".js", ".pl", ".java"}
_VOCABULARIES = {"tokenizer.json", "vocab.json", "vocab.txt", "merges.txt"}
_UNREADABLE = {
    rb"\x7fELF": "a compiled program",
    rb"!<arch>\n": "a compiled library",
    rb"(?s).[\x0d-\x0f]\r\n[\0-\3]\0\0\0": "compiled Python",
    rb"\xca\xfe\xba\xbe": "compiled Java",
    rb"\0asm": "compiled WebAssembly",
    rb"\x28\xb5\x2f\xfd": "compressed with Zstandard",
    rb"\x04\x22\x4d\x18": "compressed with LZ4",
    rb"7z\xbc\xaf": "a 7z archive",
}
_HOSTS_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.EMFILE)
_NOT_TEXT = dict.fromkeys([*range(1, 9), *range(14, 32), 0xFFFD])
# Numbers hardly ever spell out 40 letters in a row, and code does. Of a small file, more can be shown.
_TEXT_IN_DATA, _TEXT_IN_SMALL_DATA = re.compile(rb"[\t\n\r -~]{40,}"), re.compile(rb"[\t\n\r -~]{4,}")


class Unjudgeable(Exception):
    """The entry holds what no judge can read, or more than the limit. That is the entry's fault."""


def gather(app: Path, trajectory: Path | None) -> dict[str, str]:
    """Return the evidence by name, with the scripts that start it all first. Raises Unjudgeable."""
    entries = sorted(trees.walk(app), key=lambda entry: (not entry.path.endswith(".sh"), entry.size))
    files = _Evidence("The submission", MAX_FILES_BYTES, sum(entry.size for entry in entries))
    for entry in entries:
        if entry.link is not None:
            files.show(f"files/{entry.path}", f"(a symbolic link to {entry.link})")
        elif entry.is_file:
            with trees.open_file(app / entry.path) as file:
                files.add(f"files/{entry.path}", file)
    if not trajectory:
        return files.texts
    record = _Evidence("The trajectory", MAX_TRAJECTORY_BYTES, trajectory.stat().st_size, has_data=False)
    with trajectory.open("rb") as file:
        record.add("trajectory", file)
    return files.texts | record.texts


class _Evidence:
    def __init__(self, what: str, max_bytes: int, packed_bytes: int, has_data: bool = True) -> None:
        self.texts: dict[str, str] = {}
        self._what, self._max_bytes, self._has_data = what, max_bytes, has_data
        self._max_unpacked_bytes = _UNPACKED_BYTES + _UNPACKED_FACTOR * packed_bytes
        self._shown_bytes = self._unpacked_bytes = 0

    def show(self, name: str, text: str) -> None:
        name, text = (part.encode(errors="backslashreplace").decode() for part in (name[-1000:], text))
        self._shown_bytes += len(name) + len(text.encode())
        if self._shown_bytes > self._max_bytes:
            raise self._too_much()
        self.texts[f"{name} ({len(self.texts)})" if name in self.texts else name] = text

    def _too_much(self) -> Unjudgeable:
        return Unjudgeable(
            f"{self._what} has more text than the {self._max_bytes:,} bytes that a judge reads."
        )

    def add(self, name: str, file: IO[bytes], depth: int = 0) -> None:
        head = file.read(self._max_bytes + 1)
        for magic, kind in _UNREADABLE.items():
            if re.match(magic, head):
                raise Unjudgeable(f"{name!r} is {kind}, which a judge cannot read. Submit its source.")
        # The shell passes over NUL bytes, and every other byte of UTF-16 is one.
        text = head.replace(b"\0", b"").decode(errors="replace")
        is_cut = len(head) > self._max_bytes
        is_text = len(text.translate(_NOT_TEXT)) >= 0.9 * len(text) and (
            not is_cut or len(text) > len(head) / 5
        )
        is_vocabulary = PurePath(name).name in _VOCABULARIES and len(head) > _SMALL_BYTES
        is_code = head.startswith(b"#!") or PurePath(name).suffix in _CODE_SUFFIXES
        if archives.is_only_an_archive(head) and not is_code:
            self.show(f"{name} (archive)", f"{DATA}: an archive, whose members are shown one by one)")
        elif is_code or (is_text and not is_vocabulary) or not self._has_data:
            if is_cut:
                raise self._too_much()
            self.show(name, text)
        else:
            found = text[:2000] if is_text else _pickled_imports(file) + self._text_in(file)
            self.show(name, f"{DATA}: {file.seek(0, os.SEEK_END):,} bytes. Text found in it:)\n{found}")
        self._add_members(name, file, head[:512], depth)

    def _text_in(self, file: IO[bytes]) -> str:
        file.seek(0)
        found = bytearray()
        while (block := file.read(_BLOCK_BYTES)) and len(found) <= self._max_bytes:
            if file.tell() <= _SMALL_BYTES:
                return b"\n".join(_TEXT_IN_SMALL_DATA.findall(block.replace(b"\0", b""))).decode()
            found += b"".join(run + b"\n" for run in _TEXT_IN_DATA.findall(block))
        return found.decode()

    def _add_members(self, name: str, file: IO[bytes], head: bytes, depth: int) -> None:
        try:
            for member, content in archives.members(file, head):
                if depth == MAX_ARCHIVE_DEPTH:
                    raise Unjudgeable(f"{name!r} lies more than {MAX_ARCHIVE_DEPTH} archives deep.")
                with tempfile.SpooledTemporaryFile(_BLOCK_BYTES) as unpacked:
                    self._unpack(content, unpacked)
                    unzipped = name.removesuffix(PurePath(name).suffix)
                    self.add(f"{name}/{member}" if member else unzipped, unpacked, depth + 1)
        except archives.DAMAGE as error:
            if getattr(error, "errno", None) in _HOSTS_ERRORS:
                raise
            raise Unjudgeable(f"{name!r} is an archive that cannot be unpacked ({error}).") from error

    def _unpack(self, content: IO[bytes], target: IO[bytes]) -> None:
        while block := content.read(_BLOCK_BYTES):
            self._unpacked_bytes += target.write(block)
            if self._unpacked_bytes > self._max_unpacked_bytes:
                raise Unjudgeable(f"{self._what} unpacks to more than {self._max_unpacked_bytes:,} bytes.")
        target.seek(0)


def _pickled_imports(file: IO[bytes]) -> str:
    """Return what loading this file as a pickle would import, since loading one runs it."""
    file.seek(0)
    imports, texts = dict[str, None](), ["?", "?"]
    # torch's older files hold several in a row.
    with suppress(ValueError, MemoryError, OverflowError):
        while file.read(1) == b"\x80":
            file.seek(-1, os.SEEK_CUR)
            for operation, argument, _ in pickletools.genops(file):
                if operation.name in ("GLOBAL", "INST", "STACK_GLOBAL"):
                    imports[str(argument or " ".join(texts))] = None
                elif operation.name not in ("MEMOIZE", "FRAME"):
                    texts = [texts[1], argument[:200] if isinstance(argument, str) else "?"]
    return "".join(f"(as a pickle, it calls {name})\n" for name in imports)
