"""The optional parts of an installation, and the command that adds a missing one."""

import re
import shlex
import sys
from collections.abc import Iterable
from importlib import metadata

from searchgrade.errors import GradingError


def _is_installed(requirement: str) -> bool:
    return any(metadata.distributions(name=re.split(r"[^\w.-]", requirement)[0]))


def require_extras(extras: Iterable[str], needed_by: str) -> None:
    """Raise GradingError, with the command that installs them, if packages of these extras are missing."""
    for extra in extras:
        declared = (line.partition(";") for line in metadata.requires("searchgrade") or ())
        wanted = [
            name.strip() for name, _, marker in declared if re.search(f"extra == ['\"]{extra}['\"]", marker)
        ]
        if missing := [requirement for requirement in wanted if not _is_installed(requirement)]:
            command = shlex.join([sys.executable, "-m", "pip", "install", *missing])
            raise GradingError(
                f"{needed_by} needs searchgrade's extra `{extra}`. Install it with:\n  {command}"
            )
