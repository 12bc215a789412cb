"""The Python that submissions run on: where it lives, and which packages it has."""

import functools
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from searchgrade.digests import digest_of, file_digest, files_digest
from searchgrade.errors import GradingError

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
        """The folders that it needs, each under the name it uses and under its real one."""
        named = {self.prefix, self.base_prefix}
        return sorted((named | {root.resolve() for root in named}) - {Path("/")})


def _files_beneath(folder: str) -> Iterator[str]:
    with suppress(PermissionError), os.scandir(folder) as listing:
        for item in listing:
            # searchgrade's code has a digest of its own, and a RECORD names the folder that it lies in.
            if item.name in _NOT_READ or item.name == "RECORD" or "searchgrade" in item.name:
                continue
            if item.is_dir(follow_symlinks=False):
                yield from _files_beneath(item.path)
            elif item.is_file():
                yield item.path


def _packages_digest(search_path: list[str], roots: list[Path]) -> list[str]:
    """Return digests of the content of all that a submission can import."""
    folders = [Path(path) for path in search_path if os.path.isdir(path)]
    mounted = [folder for folder in folders if any(map(folder.is_relative_to, (*roots, Path("/usr"))))]
    return [files_digest(folder, sorted(_files_beneath(str(folder)))) for folder in mounted]


def describe(python: str | None = None) -> Interpreter:
    """Return what the `python` setting names, or searchgrade's own interpreter."""
    return _describe(python or OWN_PYTHON)


@functools.cache
def _describe(python: str) -> Interpreter:
    command = [shutil.which(os.path.expanduser(python)) or python, "-I", "-c", _DESCRIBE]
    try:
        output = subprocess.run(command, capture_output=True, check=True, stdin=subprocess.DEVNULL).stdout
        executable, prefix, base_prefix, version, search_path = json.loads(output)
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        raise GradingError(
            f"The `python` setting names {python}, which does not run as Python 3. "
            "Give the path of an interpreter, such as my-venv/bin/python."
        ) from error
    packages = _packages_digest(search_path, [Path(prefix), Path(base_prefix)])
    return Interpreter(
        Path(os.path.abspath(executable)),
        Path(prefix),
        Path(base_prefix),
        version.split()[0],
        digest_of(version, file_digest(Path(executable)), packages),
    )
