"""Folders that are made once and then reused, in the shareable cache or in the user's private folder."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

from searchgrade.store import trees
from searchgrade.store.digests import digest_of, file_digest
from searchgrade.store.files import empty_folder, folder_lock, write_atomically
from searchgrade.store.private import private_folder


def writable(folder: Path, cache: Path) -> Path:
    """Return this folder of the cache or, if the cache is read-only there, its twin in the private folder."""
    nearest = next(parent for parent in folder.parents if parent.exists())
    if all(os.access(path, os.W_OK) for path in (nearest, folder) if path.exists()):
        return folder
    return private_folder() / "cache" / folder.relative_to(cache)


def folder_digest(folder: Path) -> str:
    """Return a digest of all that lies in a folder. A link counts by its text, and is not followed."""
    return digest_of(
        [
            (entry.path, file_digest(folder / entry.path) if entry.is_file else entry.link)
            for entry in trees.walk(folder)
        ]
    )


def _marker(folder: Path) -> Path:
    return folder.with_name(f"{folder.name}.complete")


def is_intact(folder: Path) -> bool:
    """Say whether `made_once` finished this folder, and nothing in it has changed since."""
    marker = _marker(folder)
    return folder.exists() and marker.exists() and marker.read_text() == folder_digest(folder)


def made_once(folder: Path, make: Callable[[Path], object], *, again: bool = False) -> Path:
    """Return the folder, after filling it with `make` if it is not intact, or if `again`."""
    with folder_lock(folder):
        if not is_intact(folder):
            _marker(folder).unlink(missing_ok=True)
            make(empty_folder(folder))
        elif again:
            make(draft := empty_folder(folder.with_name(f"{folder.name}.partial")))
            _take_files(draft, folder)
        else:
            return folder
        write_atomically(_marker(folder), folder_digest(folder).encode())
    return folder


def _take_files(draft: Path, folder: Path) -> None:
    """Replace one file at a time, so that a grading that is using the folder never misses any."""
    outdated = set(trees.files_in(folder))
    for file in trees.files_in(draft):
        (target := folder / file.relative_to(draft)).parent.mkdir(parents=True, exist_ok=True)
        outdated.discard(file.replace(target))
    for file in outdated:
        file.unlink()
    shutil.rmtree(draft)
