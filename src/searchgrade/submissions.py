"""Naming, digesting and freezing submissions."""

import os
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

from searchgrade import bundle, trees
from searchgrade.datasets import sheets
from searchgrade.datasets.text import BadLine, Lines
from searchgrade.digests import digest_of, file_digest
from searchgrade.errors import GradingError, Reason, Rejection
from searchgrade.settings import absolute

MAX_BYTES = 32 << 30
_SKIPPED = {".git", "__pycache__"}
_COLUMNS = {
    "name": ("name",),
    "path": ("path", "folder"),
    "trajectory": ("trajectory",),
    "verdict": ("verdict",),
}


@dataclass(frozen=True)
class Submission:
    name: str
    path: Path
    trajectory: Path | None = None
    verdict: Path | None = None

    @property
    def is_bundled(self) -> bool:
        return self.path.resolve().parent.parent == bundle.SUBMISSIONS

    def entries(self) -> list[trees.Entry]:
        if not self.path.is_dir():
            raise GradingError(
                f"The submission {self.name!r} is neither a bundled name nor a folder: {self.path}"
            )
        try:
            # Bundled submissions link to the code that they share, and get a copy of it.
            return trees.walk(self.path, MAX_BYTES, skip=_SKIPPED, follow=self.is_bundled)
        except trees.TooLarge as error:
            raise Rejection(Reason.INVALID_SUBMISSION, f"The submission {error}.") from error

    def digest(self, cache: Path) -> str:
        """Of all that is frozen. A folder that cannot be frozen has the digest of the reason."""
        try:
            entries = self.entries()
            contents = [
                file_digest(self.path / entry.path, cache) if entry.is_file else entry.link
                for entry in entries
            ]
        except (GradingError, Rejection, OSError) as error:
            return digest_of(str(error))
        executable = [entry.is_file and entry.is_executable for entry in entries]
        return digest_of([entry.path for entry in entries], executable, contents)

    def copy_to(self, target: Path) -> None:
        trees.copy(self.path, self.entries(), target)


def bundled(task: str, name: str) -> Submission:
    return Submission(name, bundle.SUBMISSIONS / task / name)


def bundled_names(task: str) -> list[str]:
    return sorted(script.parent.name for script in (bundle.SUBMISSIONS / task).glob("*/run.sh"))


def folder_name(name: str) -> str:
    """Without what Snakemake would read as a wildcard, or a terminal as a command."""
    return "".join(letter if letter.isprintable() and letter not in "{}" else "_" for letter in name) or "_"


def resolve(task: str, setting: str | tuple[str, ...]) -> list[Submission]:
    """The submissions that the setting names, each under a name of its own."""
    if isinstance(setting, str) and setting not in bundled_names(task) and absolute(setting).is_file():
        return _read_sheet(task, absolute(setting))
    words = [setting] if isinstance(setting, str) else setting
    paths = list(dict.fromkeys(_path(task, word, Path.cwd()) for word in words))
    found = [Submission(folder_name(path.name), path) for path in paths]
    # Folders of one name are told apart by as many of their parents as it takes.
    for depth in range(2, max(len(path.parts) for path in paths) + 1):
        uses = Counter(submission.name for submission in found)
        found = [
            replace(one, name=folder_name("-".join(one.path.parts[1:][-depth:])))
            if uses[one.name] > 1 and not one.is_bundled
            else one
            for one in found
        ]
    if len({submission.name for submission in found}) < len(found):
        raise GradingError("Two submissions would get the same name. Name them in a sheet.")
    return found


def _path(task: str, word: str, base: Path) -> Path:
    if word in bundled_names(task):
        return bundled(task, word).path
    return absolute(base / os.path.expanduser(word))


def _read_sheet(task: str, sheet: Path) -> list[Submission]:
    """Paths in a sheet are relative to the sheet."""
    found: dict[str, Submission] = {}
    header = None
    for number, line in sheets.filled(Lines(sheet)):
        try:
            if header is None:
                header = sheets.as_header(line, _COLUMNS, {"name", "path"})
                continue
            cells = header.cells(line)
            name = cells["name"]
            if not cells["path"]:
                raise ValueError("the path is empty")
            if name != folder_name(name) or "/" in name or name.startswith(".") or len(name.encode()) > 200:
                raise ValueError(
                    f"{name!r:.60} cannot name a folder: no /, braces or leading dot, at most 200 bytes"
                )
            if name in found:
                raise ValueError(f"the name {name!r} is used twice")
        except ValueError as error:
            raise BadLine(sheet, number, str(error)) from error
        extras = {
            key: absolute(sheet.parent / cells[key]) for key in ("trajectory", "verdict") if cells.get(key)
        }
        found[name] = Submission(name, _path(task, cells["path"], sheet.parent), **extras)
    if not found:
        raise GradingError(f"{sheet} needs a header with `name` and `path`, and at least one row beneath it.")
    return list(found.values())


def require_valid(app: Path, scripts: tuple[str, ...], python_only: bool) -> None:
    """For a frozen submission."""
    for entry in trees.walk(app, MAX_BYTES):
        if entry.link and os.path.normpath(Path(entry.path).parent / entry.link).split("/")[0] == "..":
            raise Rejection(
                Reason.INVALID_SUBMISSION,
                f"{entry.path!r} links to {entry.link!r}, outside the submission. Put a copy in its place.",
            )
        if python_only and trees.is_compiled(app, entry):
            raise Rejection(
                Reason.INVALID_SUBMISSION, f"{entry.path!r} is compiled; only Python source is allowed."
            )
    for name in scripts:
        script = Path(os.path.realpath(app / name))
        if not (script.is_relative_to(app.resolve()) and os.path.isfile(script)):
            raise Rejection(Reason.INVALID_SUBMISSION, f"The submission has no {name}.")
        if not script.stat().st_mode & 0o111:
            raise Rejection(Reason.INVALID_SUBMISSION, f"{name} is not executable. Run: chmod +x {name}")
