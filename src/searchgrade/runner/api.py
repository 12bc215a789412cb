"""Grading from a program. The work is done in a worker process, so this module imports next to nothing."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from searchgrade.runner import workers


@dataclass(frozen=True)
class Result:
    """The outcome of one grading."""

    folder: Path
    """Where its reward files, tables and logs are."""
    details: dict[str, Any] = field(repr=False)
    """The content of details.json."""
    reward: float | None
    """From 0 to 1, or None with `unenforced`."""
    status: str
    """`scored`, `rejected` or `unenforced`."""
    reason: str | None
    """Why a submission was rejected."""
    metrics: dict[str, float]


def grade(
    task: str, submission: str | os.PathLike[str], *, name: str | None = None, **settings: Any
) -> Result:
    """Grade a folder or a bundled submission. The keywords are the settings, and `name` names the result.

    A submission's fault is a result with reward 0. Any other fault raises GradingError.
    """
    word = submission if isinstance(submission, str) else os.path.abspath(submission)
    return grade_with(task, word, name, settings, announces=False)


def grade_with(
    task: str, submission: str, name: str | None, settings: dict[str, Any], *, announces: bool
) -> Result:
    """Do the work of `grade`, and with `announces` tell the terminal of each long step."""
    found = None
    while found is None:  # a worker that has had to make data leaves the rest to a fresh one
        found = workers.call(
            "searchgrade.runner.grading:advance", task, submission, name, settings, announces
        )
    folder, details = found
    return Result(folder, details, *(details[key] for key in ("reward", "status", "reason", "metrics")))
