"""The Python that submissions run on: where it lives, and which packages it has."""

import functools
import json
import os
import pickle
import shutil
import subprocess
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from searchgrade.errors import GradingError
from searchgrade.sandbox import libraries
from searchgrade.sandbox.libraries import Libraries
from searchgrade.store.bundle import files_code
from searchgrade.store.digests import digest_of, file_digest, files_digest
from searchgrade.store.files import write_atomically
from searchgrade.store.private import private_folder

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
    libraries: Libraries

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


def _state(listing: Listing) -> int | None:
    """Return a number that changes with any of these folders and files, or None if one is gone.

    It rests on their ctimes, which no program can set.
    """
    states = []
    try:
        for folder, names in listing.items():
            descriptor = os.open(folder, os.O_RDONLY)  # short paths save a third of the time
            try:
                statuses = [os.stat(name, dir_fd=descriptor) for name in (b".", *names)]
            finally:
                os.close(descriptor)
            states.append(hash(tuple([one.st_ctime_ns ^ one.st_ino for one in statuses])))
    except OSError:
        return None
    return hash(tuple(states))


Described = tuple[Interpreter, Listing, int | None]
"""An interpreter, the paths that its digest depends on, and their state."""
_known: dict[str, Described] = {}
_own_code = functools.cache(lambda: files_code(__file__, libraries.__file__))


def describe(python: str | None = None) -> Interpreter:
    """Return what the `python` setting names, or searchgrade's own interpreter, as it is now."""
    program = os.path.abspath(shutil.which(os.path.expanduser(python)) or python) if python else OWN_PYTHON
    key = digest_of(program, libraries.users_search_path(), _own_code())
    note = private_folder() / "digests" / key
    known = _known.get(key) or (pickle.loads(note.read_bytes()) if note.exists() else None)
    if not known or known[2] is None or _state(known[1]) != known[2]:
        known = _describe(program)
        write_atomically(note, pickle.dumps(known))
    _known[key] = known
    return known[0]


def _libraries(executable: str, files: Iterable[str], roots: Sequence[Path]) -> Libraries:
    """Return the libraries from elsewhere. The packages take seconds, so Python itself must need some."""
    compiled = [file for file in files if file.endswith(".so")]
    own = libraries.needed_by([executable, *(file for file in compiled if "/lib-dynload/" in file)], roots)
    return libraries.needed_by([executable, *compiled], roots) if own.search_path else own


def _describe(python: str) -> Described:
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
    files = {folder: _files_in(listing) for folder, listing in listings.items()}
    needed = _libraries(executable, chain(*files.values()), roots)
    single = (executable, python, f"{prefix}/pyvenv.cfg", *needed.files)
    paths = {prefix: [os.fsencode(path) for path in single if os.path.exists(path)]}
    paths |= {key: names for one in listings.values() for key, names in one.items()}
    state = _state(paths)
    packages = [files_digest(Path(folder), own) for folder, own in files.items()]
    digest = digest_of(version, [*map(file_digest, (Path(executable), *needed.files))], packages)
    interpreter = Interpreter(
        Path(os.path.abspath(executable)), *roots[:2], version.split()[0], digest, needed
    )
    return interpreter, paths, state
