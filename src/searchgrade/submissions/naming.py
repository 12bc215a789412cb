"""From the `submission` setting to folders, each under a name of its own."""

import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from searchgrade.errors import GradingError, is_harmless
from searchgrade.formats import sheets
from searchgrade.formats.lines import BadLine, Lines
from searchgrade.settings.task import absolute
from searchgrade.submissions import Submission

BUNDLED_PREFIX = "bundled:"
_MAX_NAME_BYTES = 200
_COLUMNS = {
    "name": ("name",),
    "path": ("path", "folder"),
    "trajectory": ("trajectory",),
    "verdict": ("verdict",),
}


def folder_name(name: str) -> str:
    """Return a name that Snakemake, a terminal and the files beside a result all take as just a name."""
    plain = "".join(letter if is_harmless(letter) and letter not in "{}/" else "_" for letter in name)
    if not plain or plain.startswith(".") or plain in ("calibration.json", "calibrated.yaml"):
        plain = f"_{plain}"
    return plain.encode()[:_MAX_NAME_BYTES].decode(errors="ignore")


def automatic_names(path: Path) -> list[str]:
    """Return the names that a folder can get: its own, then with more and more of its parents."""
    parts = path.parts[1:] or ("",)
    return [folder_name("-".join(parts[-depth:])) for depth in range(1, len(parts) + 1)]


def resolve(bundled: Mapping[str, Path], setting: str | tuple[str, ...]) -> list[Submission]:
    """Return the submissions that the setting names, given the task's own by name."""
    words = [setting] if isinstance(setting, str) else setting
    paths = list(dict.fromkeys(_path(bundled, word, Path.cwd()) for word in words))
    if isinstance(setting, str) and paths[0].is_file():
        return _read_sheet(bundled, paths[0])
    found = [
        Submission(automatic_names(path)[0], path, is_bundled=_is_one_of(bundled, path)) for path in paths
    ]
    # Folders of one name are told apart by as many of their parents as it takes.
    for depth in range(2, max(len(path.parts) for path in paths) + 1):
        uses = Counter(submission.name for submission in found)
        found = [
            replace(one, name=automatic_names(one.path)[:depth][-1])
            if uses[one.name] > 1 and not one.is_bundled
            else one
            for one in found
        ]
    if len({submission.name for submission in found}) < len(found):
        raise GradingError("Two submissions would get the same name. Name them in a sheet.")
    return found


def _is_one_of(bundled: Mapping[str, Path], path: Path) -> bool:
    return path.resolve() in bundled.values()


def _path(bundled: Mapping[str, Path], word: str, base: Path) -> Path:
    name, own = word.removeprefix(BUNDLED_PREFIX), absolute(base / os.path.expanduser(word))
    if name not in bundled:
        beside_ours = (
            path.parent / name for path in bundled.values() if "/" not in word and not own.exists()
        )
        return next((folder for folder in beside_ours if folder.is_dir()), own)
    ours = bundled[name]
    if name == word and own.exists() and own.resolve() != ours:
        raise GradingError(
            f"`{word}` could mean {own} or the bundled engine {ours}. Write ./{word} for the first, or "
            f"{BUNDLED_PREFIX}{word} for the second."
        )
    return ours


def _read_sheet(bundled: Mapping[str, Path], sheet: Path) -> list[Submission]:
    """Return the submissions in a sheet, whose paths are relative to the sheet."""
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
            if name != folder_name(name):
                raise ValueError(
                    f"{name!r:.60} cannot name a folder: no /, braces, control character or leading dot, "
                    f"at most {_MAX_NAME_BYTES} bytes"
                )
            if name in found:
                raise ValueError(f"the name {name!r} is used twice")
        except ValueError as error:
            raise BadLine(sheet, number, str(error)) from error
        extras = {
            key: absolute(sheet.parent / cells[key]) for key in ("trajectory", "verdict") if cells.get(key)
        }
        path = _path(bundled, cells["path"], sheet.parent)
        found[name] = Submission(
            name, path, extras.get("trajectory"), extras.get("verdict"), _is_one_of(bundled, path)
        )
    if not found:
        raise GradingError(f"{sheet} needs a header with `name` and `path`, and at least one row beneath it.")
    return list(found.values())
