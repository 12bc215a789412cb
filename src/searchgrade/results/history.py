"""Making way for a grading. What was measured before is moved, and never deleted."""

import glob
import itertools
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from searchgrade.results import published
from searchgrade.store.digests import digest_of
from searchgrade.store.files import remove
from searchgrade.store.locks import lock_in, locked

HISTORY = ".history"
_DIGITS = 8


@dataclass(frozen=True)
class Place:
    """Where a grading's result goes, and what tells it from results of other folders with the same names."""

    folder: Path
    sources: dict[str, str]
    """The dataset and the submission: absolute paths, or the names of searchgrade's own."""
    sources_from_results: dict[str, str]
    """The same as relative paths, which stay as they are when a whole project moves."""
    submission_digest: str
    other_names: tuple[str, ...]
    """The names that the submission could have had in a list of folders."""
    takes_name: bool

    @property
    def own_folder(self) -> Path:
        """Return where the result lies while another has its name."""
        return _with_digest(self.folder, self.sources)


def _with_digest(folder: Path, sources: dict[str, str]) -> Path:
    return folder.with_name(f"{folder.name}.{digest_of(sources)[:_DIGITS]}")


def _retire(folder: Path) -> Path | None:
    """Move the result in this folder into the history, and say where. The folder is then free."""
    if not folder.is_dir():
        return None
    if not {path.name for path in folder.iterdir()} - {published.STEPS, published.LOGS}:
        shutil.rmtree(folder)  # Snakemake made it, or took the result of an interrupted job out of it
        return None
    finished = re.sub(r"\D", "", str((published.read_details(folder) or {}).get("finished")))[:14]
    stamp = f"{finished[:8]}-{finished[8:]}" if finished else "undated"
    history = folder.parent / HISTORY / folder.name
    history.mkdir(parents=True, exist_ok=True)
    names = itertools.chain([stamp], (f"{stamp}-{number}" for number in itertools.count(2)))
    target = folder.rename(next(history / name for name in names if not (history / name).exists()))
    remove(target / published.STEPS)  # a link, or the steps themselves in a result of version 0.1
    if folder.name == "tuned" and (calibration := folder.parent / published.CALIBRATION).exists():
        calibration.rename(target / calibration.name)
    return target


def is_of(details: dict[str, Any], place: Place) -> bool:
    """Say whether a result came from this place's folders, though they or the project may have moved."""

    def is_same(kind: str, if_gone: bool) -> bool:
        then, now = details.get("sources", {}).get(kind), place.sources[kind]
        if then in (None, now):
            return True
        if not (os.path.isabs(then) and os.path.isabs(now)):
            return False
        moved_along = details.get("sources_from_results", {}).get(kind) == place.sources_from_results[kind]
        is_gone = not os.path.exists(then)
        return os.path.realpath(then) == os.path.realpath(now) or (is_gone and (moved_along or if_gone))

    same_content = details.get("digests", {}).get("submission") == place.submission_digest
    return is_same("dataset", if_gone=True) and is_same("submission", if_gone=same_content)


@contextmanager
def names_locked(place: Place) -> Iterator[None]:
    """Keep other gradings of the dataset from moving or publishing a result."""
    with locked(lock_in(place.folder.parent)):
        yield


def _earlier_results(place: Place) -> Iterator[Path]:
    """Yield the results of these folders, under any name that they could have been given.

    A name from a sheet is the user's choice, and only a grading under that name replaces its result.
    """
    parent, names = place.folder.parent, {place.folder.name, *place.other_names}
    folders = {
        folder for name in names for folder in (parent / name, _with_digest(parent / name, place.sources))
    }
    if place.takes_name:  # before a project moved, its digests were others
        folders.update(one for name in names for one in parent.glob(f"{glob.escape(name)}.{'?' * _DIGITS}"))
    for folder in folders:
        if (
            (details := published.read_details(folder))
            and details.get("submission") in names
            and is_of(details, place)
        ):
            yield folder


def _make_way(place: Place) -> list[str]:
    notices = [
        f"The earlier result of {folder.name} is now in {_retire(folder)}."
        for folder in [*_earlier_results(place)]
    ]
    if not (details := published.read_details(place.folder)) or is_of(details, place):
        _retire(place.folder)
    elif place.takes_name:
        _retire(target := _with_digest(place.folder, details["sources"]))
        place.folder.rename(target)
        notices.append(f"{place.folder} held a result from other folders. That is now in {target}.")
    return notices


def make_way(place: Place) -> list[str]:
    """Move away the results that a new one is to replace, and return notices of where they went."""
    with names_locked(place):
        return _make_way(place)


def put_in_place(draft: Path, place: Place) -> None:
    """Publish a finished result by one rename. If another keeps the name, this one's gets a digest."""
    with names_locked(place):
        _make_way(place)
        _retire(target := place.own_folder if place.folder.exists() else place.folder)
        draft.rename(target)
