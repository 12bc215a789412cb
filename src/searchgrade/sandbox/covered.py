"""What lies beneath the mounted system folders and must not be seen: our own code, and compilers."""

import functools
import json
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote, urlparse

from searchgrade.sandbox.interpreter import Interpreter
from searchgrade.store import bundle

_IN_A_CHECKOUT = ("src", "submissions", "tests", "benchmarks", "docs", "workflow", "build", "dist", ".git")
# A prefix may hold further environments: conda's, pipx's, or a plain one.
_PACKAGE_FOLDERS = [
    f"{nested}lib*/python*/*-packages" for nested in ("", "*/", "envs/*/", "pkgs/*/", "pipx/venvs/*/")
]
_COMPILER = re.compile(
    r"(.*-)?(cc|c\+\+|cpp|gcc|g\+\+|gfortran|as|ld|ld\.(bfd|gold|lld)|lld|llc|clang(\+\+)?|tcc|nasm|yasm|"
    r"nvcc|rustc|go|zig)(-[0-9.]+)?"
)
_COMPILER_PASSES = ("lib*/gcc/*/*/cc1", "lib*/gcc-cross/*/*/cc1")


def _prefixes(interpreter: Interpreter) -> set[Path]:
    return {Path("/usr"), Path("/usr/local"), Path(sys.prefix), *interpreter.roots}


def _checkouts(prefix: Path, installed: list[Path]) -> Iterator[Path]:
    yield from prefix.glob("src/searchgrade*")  # where pip puts one that it installs from a URL
    for origin in (entry / "direct_url.json" for entry in installed):
        with suppress(OSError, ValueError, KeyError):
            url = urlparse(json.loads(origin.read_bytes())["url"])
            if url.scheme == "file":
                yield Path(unquote(url.path))


@functools.cache
def our_code(interpreter: Interpreter) -> set[Path]:
    """Return every copy of searchgrade that a sandbox could see. Each holds engines with full marks."""
    found, checkouts = {bundle.PACKAGE}, {bundle.ROOT}
    for prefix in _prefixes(interpreter):
        installed = [entry for folder in _PACKAGE_FOLDERS for entry in prefix.glob(f"{folder}/searchgrade*")]
        found.update(installed)
        checkouts.update(_checkouts(prefix, installed))
    # A checkout may hold the environment itself, so it cannot be covered whole. A wheel's file can.
    for checkout in checkouts:
        found.update([checkout] if checkout.is_file() else (checkout / name for name in _IN_A_CHECKOUT))
    return found


@functools.cache
def compilers(interpreter: Interpreter) -> set[Path]:
    """Return the programs and folders of the usual compilers, assemblers and linkers."""
    found: set[Path] = set()
    for prefix in _prefixes(interpreter):
        found.update(program for program in prefix.glob("bin/*") if _COMPILER.fullmatch(program.name))
        found.update(first.parent for pattern in _COMPILER_PASSES for first in prefix.glob(pattern))
    # A name such as gcc may be a link to a wrapper, which other commands need too.
    return {path for path in found if path.is_dir() or _COMPILER.fullmatch(path.resolve().name)}
