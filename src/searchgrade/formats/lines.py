"""Lines of users' text files, and errors that name the file, the line and the cause."""

import gzip
import zlib
from collections.abc import Iterator
from pathlib import Path

from searchgrade.errors import GradingError

MAX_LINE_CHARACTERS = 1 << 24
MAX_ID_CHARACTERS = 1024


class BadLine(GradingError):
    def __init__(self, path: Path, number: int, cause: str) -> None:
        unit = "row" if path.suffix.lower() == ".parquet" else "line"
        super().__init__(f"{path}, {unit} {number}: {cause}")


class Lines:
    """The numbered lines that are not blank, without their ends."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.tidy = True
        """Once read: whether the file is plain lines of UTF-8, which any program takes as they are."""

    def __iter__(self) -> Iterator[tuple[int, str]]:
        zipped = self.path.suffix.lower() == ".gz"
        number = 0
        try:
            # Undecodable bytes are carried along, so that the error can name their line.
            with (gzip.open if zipped else open)(
                self.path, "rt", encoding="utf-8", errors="surrogateescape"
            ) as file:
                while line := file.readline(MAX_LINE_CHARACTERS):
                    number += 1
                    text = self._checked(line, number).removeprefix("\ufeff").removesuffix("\n")
                    blank = not text or text.isspace()
                    self.tidy &= not blank and line[0] != "\ufeff"
                    if not blank:
                        yield number, text
                self.tidy &= not zipped and file.newlines in (None, "\n")
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise BadLine(
                self.path, number + 1, f"the gzip data is damaged or cut short ({error})"
            ) from error

    def _checked(self, line: str, number: int) -> str:
        if len(line) == MAX_LINE_CHARACTERS:
            raise BadLine(self.path, number, f"a line may have at most {MAX_LINE_CHARACTERS:,} characters")
        if "\0" in line or not (line.isascii() or line.encode(errors="replace").decode() == line):
            raise BadLine(self.path, number, "this is not UTF-8 text. Save the file as UTF-8.")
        return line


def find(folder: Path, *names: str) -> Path | None:
    """Return the first of these files that the folder has, in any letter case, gzipped or not."""
    entries = sorted(folder.iterdir()) if folder.is_dir() else []
    for name in names:
        matches = [entry for entry in entries if entry.name.lower().removesuffix(".gz") == name]
        if len(matches) > 1:
            raise GradingError(f"{folder} has both {matches[0].name} and {matches[1].name}. Remove one.")
        if matches:
            return matches[0]
    return None


def require(folder: Path, *names: str) -> Path:
    if found := find(folder, *names):
        return found
    raise GradingError(f"{folder} has no {names[0]}. docs/data.md shows the layouts.")
