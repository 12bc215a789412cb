"""The Python that submissions run on: where it lives, and which packages it has."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from searchgrade.errors import GradingError
from searchgrade.store.digests import digest_of, file_digest, files_digest

OWN_PYTHON = sys.executable

_DESCRIBE = """
import json, sys
print(json.dumps([sys.executable, sys.prefix, sys.base_prefix, sys.version, sys.path]))
"""
# Python writes into __pycache__ as it runs. A folder of packages that is in use is on sys.path itself.
_NOT_READ = ("__pycache__", "site-packages", "dist-packages")


@dataclass(frozen=True)
class Interpreter:
    executable: Path
    prefix: Path
    base_prefix: Path
    version: str
    digest: str

    @property
    def is_venv(self) -> bool:
        return self.prefix != self.base_prefix

    @property
    def roots(self) -> list[Path]:
        """Return the folders that it needs, each under the name it uses and under its real one."""
        named = {self.prefix, self.base_prefix}
        return sorted((named | {root.resolve() for root in named}) - {Path("/")})


Listing = dict[str, list[bytes]]
"""Folders, each with the names of its files."""


def _list(folder: str, listing: Listing) -> Listing:
    """Add to the listing what Python can import or read beneath a folder."""
    listing[folder] = []
    with suppress(PermissionError), os.scandir(folder) as items:
        for item in items:
            # searchgrade's code has a digest of its own, and a RECORD names the folder that it lies in.
            if item.name in _NOT_READ or item.name == "RECORD" or "searchgrade" in item.name:
                continue
            if item.is_dir(follow_symlinks=False):
                _list(item.path, listing)
            elif item.is_file():
                listing[folder].append(os.fsencode(item.name))
    return listing


def _files_in(listing: Listing) -> list[str]:
    return sorted(f"{folder}/{os.fsdecode(name)}" for folder, names in listing.items() for name in names)


def _change_times(listing: Listing) -> list[int]:
    """Return the ctime of each folder and file, which no program can set, or nothing if one is gone."""
    times = []
    try:
        for folder, names in listing.items():
            descriptor = os.open(folder, os.O_RDONLY)  # short paths save a third of the time
            try:
                times += [os.stat(name, dir_fd=descriptor).st_ctime_ns for name in (b".", *names)]
            finally:
                os.close(descriptor)
    except OSError:
        return []
    return times


_known: dict[str, tuple[Interpreter, Listing, list[int]]] = {}


def describe(python: str | None = None) -> Interpreter:
    """Return what the `python` setting names, or searchgrade's own interpreter, as it is now."""
    program = os.path.abspath(shutil.which(os.path.expanduser(python)) or python) if python else OWN_PYTHON
    if program in _known:
        interpreter, paths, times = _known[program]
        if times and _change_times(paths) == times:
            return interpreter
    _known[program] = _describe(program)
    return _known[program][0]


def _describe(python: str) -> tuple[Interpreter, Listing, list[int]]:
    """Return the interpreter, and the paths that its digest depends on with their times of change."""
    command = [python, "-I", "-c", _DESCRIBE]
    try:
        output = subprocess.run(command, capture_output=True, check=True, stdin=subprocess.DEVNULL).stdout
        executable, prefix, base_prefix, version, search_path = json.loads(output)
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        raise GradingError(
            f"The `python` setting names {python}, which does not run as Python 3. "
            "Give the path of an interpreter, such as my-venv/bin/python."
        ) from error
    roots = (Path(prefix), Path(base_prefix), Path("/usr"))
    mounted = [
        path for path in search_path if os.path.isdir(path) and any(map(Path(path).is_relative_to, roots))
    ]
    listings = {folder: _list(folder, {}) for folder in mounted}
    paths = {prefix: [os.fsencode(executable)]} | {
        key: names for one in listings.values() for key, names in one.items()
    }
    times = _change_times(paths)
    packages = [files_digest(Path(folder), _files_in(listing)) for folder, listing in listings.items()]
    digest = digest_of(version, file_digest(Path(executable)), packages)
    interpreter = Interpreter(Path(os.path.abspath(executable)), *roots[:2], version.split()[0], digest)
    return interpreter, paths, times
