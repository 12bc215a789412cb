"""The Python that submissions run on: where it lives, and which packages it has."""

import functools
import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from searchgrade.digests import digest_of
from searchgrade.errors import GradingError

OWN_PYTHON = sys.executable

# A package's RECORD holds the hash of each of its files, so it changes with any reinstall that differs.
_DESCRIBE = """
import glob, hashlib, json, os, sys
packages = []
for folder in filter(os.path.isdir, sys.path):
    for info in glob.glob(os.path.join(glob.escape(folder), "*.*-info")):
        record = os.path.join(info, "RECORD")
        content = open(record, "rb").read() if os.path.isfile(record) else b""
        packages.append([os.path.basename(info), hashlib.sha256(content).hexdigest()])
print(json.dumps([sys.executable, sys.prefix, sys.base_prefix, sys.version, sorted(packages)]))
"""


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


@functools.cache
def describe(python: str | None = None) -> Interpreter:
    python = python or OWN_PYTHON
    command = [shutil.which(os.path.expanduser(python)) or python, "-I", "-c", _DESCRIBE]
    try:
        output = subprocess.run(command, capture_output=True, check=True, stdin=subprocess.DEVNULL).stdout
        executable, prefix, base_prefix, version, packages = json.loads(output)
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        raise GradingError(
            f"The `python` setting names {python}, which does not run as Python 3. "
            "Give the path of an interpreter, such as my-venv/bin/python."
        ) from error
    # searchgrade's own code has a digest of its own, and a new report template must not time anything again.
    packages = [package for package in packages if not package[0].startswith("searchgrade-")]
    return Interpreter(
        Path(os.path.abspath(executable)),
        Path(prefix),
        Path(base_prefix),
        version.split()[0],
        digest_of(version, packages),
    )
