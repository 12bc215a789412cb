"""Making way for a grading. What was measured before is moved, and never deleted."""

import itertools
import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from searchgrade.digests import digest_of
from searchgrade.pipeline import published
from searchgrade.pipeline.grading import Grading
from searchgrade.submissions.naming import automatic_names

HISTORY = ".history"


def _drop_steps(folder: Path) -> None:
    """A result links to its steps, or holds them if it is older. Only the current result keeps its index."""
    steps = folder / published.STEPS
    if steps.is_symlink():
        steps.unlink()
    elif steps.exists():
        shutil.rmtree(steps)


def retire(folder: Path) -> Path | None:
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
    _drop_steps(target)
    if folder.name == "tuned" and (calibration := folder.parent / published.CALIBRATION).exists():
        calibration.rename(target / calibration.name)
    return target


def is_of(details: dict[str, Any], grading: Grading) -> bool:
    """Say whether a result came from this grading's folders, though they or the project may have moved."""

    def is_same(kind: str, if_gone: bool) -> bool:
        then, now = details.get("sources", {}).get(kind), grading.sources[kind]
        if then in (None, now):
            return True
        if not (os.path.isabs(then) and os.path.isabs(now)):
            return False
        moved_along = details.get("sources_from_results", {}).get(kind) == grading.sources_from_results[kind]
        is_gone = not os.path.exists(then)
        return os.path.realpath(then) == os.path.realpath(now) or (is_gone and (moved_along or if_gone))

    same_content = details.get("digests", {}).get("submission") == grading.submission_digest
    return is_same("dataset", if_gone=True) and is_same("submission", if_gone=same_content)


def set_aside(grading: Grading) -> Path | None:
    """If the result in the grading's folder came from other folders, give it a name of its own."""
    details = published.read_details(grading.folder)
    if not details or is_of(details, grading):
        return None
    target = grading.folder.with_name(f"{grading.folder.name}.{digest_of(details['sources'])[:8]}")
    retire(target)
    _drop_steps(grading.folder.rename(target))
    return target


def retire_earlier_names(gradings: Sequence[Grading]) -> None:
    """Retire results that these folders got under other names, so that each is ranked once.

    A name from a sheet is the user's choice, and only a grading under that name replaces its result.
    """
    in_use = {grading.folder for grading in gradings}
    others = {path.parent for path in gradings[0].folder.parent.glob(f"*/{published.DETAILS}")} - in_use
    found = {folder: published.read_details(folder) or {} for folder in others}
    for grading in gradings:
        names = {grading.submission.name, *automatic_names(grading.submission.path)}
        for folder, details in found.items():
            if details.get("submission") in names and is_of(details, grading):
                retire(folder)
