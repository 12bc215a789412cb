"""Removing what a killed run left of its sandboxes."""

import shutil
from contextlib import suppress
from pathlib import Path

from searchgrade.sandbox import cgroups, hierarchy
from searchgrade.sandbox.temporary_folders import scratch_parents, sweep


def remove_leftovers(cgroup_parent: Path | None) -> None:
    for folder in scratch_parents():
        sweep(folder, shutil.rmtree)
    for folder in hierarchy.possible_parents(cgroup_parent):
        with suppress(OSError):  # what is wrong with the host is for the sandbox to say
            sweep(folder, cgroups.remove)
