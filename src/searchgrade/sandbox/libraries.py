"""Shared libraries that an interpreter loads from outside its own folders, as one from `module load` does."""

import os
import re
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

SYSTEM_FOLDERS = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64")
_FILES_A_CALL = 200


@dataclass(frozen=True)
class Libraries:
    """The files to mount, and the folders for the sandbox's LD_LIBRARY_PATH."""

    files: tuple[Path, ...] = ()
    search_path: tuple[Path, ...] = ()


def users_search_path() -> list[Path]:
    folders = os.environ.get("LD_LIBRARY_PATH", "").split(":")
    return [Path(os.path.normpath(folder)) for folder in folders if os.path.isabs(folder)]


def needed_by(programs: Sequence[str], roots: Sequence[Path]) -> Libraries:
    """Return what a sandbox that mounts `roots` would lack, to load these programs and libraries."""
    loaded: set[Path] = set()
    for start in range(0, len(programs), _FILES_A_CALL):
        with suppress(FileNotFoundError):  # only Linux has ldd
            command = ["ldd", *programs[start : start + _FILES_A_CALL]]
            listing = os.fsdecode(subprocess.run(command, capture_output=True).stdout)
            loaded.update(Path(os.path.normpath(path)) for path in re.findall(r"=> (/.*) \(0x", listing))
    mounted = [*map(Path, SYSTEM_FOLDERS), *roots, *(root.resolve() for root in roots)]
    outside = sorted(path for path in loaded if not any(map(path.is_relative_to, mounted)))
    named = [folder for folder in users_search_path() if folder in {path.parent for path in loaded}]
    return Libraries(tuple(outside), tuple(dict.fromkeys([*named, *(path.parent for path in outside)])))
