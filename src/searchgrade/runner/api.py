"""Grading from a program. The work is done in a worker process, so this module imports next to nothing."""

import math
import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from searchgrade.results.progress import of_reward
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
    progress: float | None
    """From 0 to 1. It follows the reward, and also orders results whose reward is 0."""
    feedback: str
    """What cost the reward and what to try, in a text that is safe to show the author."""
    instances: tuple[Result, ...] = field(default=(), repr=False)
    """With a list of seeds, the result on each. The reward is then their mean."""


def _result(folder: Path, details: dict[str, Any], feedback: str) -> Result:
    figures = {key: details[key] for key in ("reward", "status", "reason", "metrics", "progress")}
    return Result(folder, details, feedback=feedback, **figures)


def _mean(instances: tuple[Result, ...]) -> Result:
    """Return the worst instance's result with the mean reward of all, and the progress that goes with it."""
    worst = min(instances, key=lambda one: one.progress or 0)
    if worst.reward is None:
        return replace(worst, instances=instances)
    reward = math.fsum(one.reward or 0 for one in instances) / len(instances)
    progress = (
        of_reward(reward) if reward else math.fsum(one.progress or 0 for one in instances) / len(instances)
    )
    feedback = f"The mean reward is {reward:.3g}. The rest is on the worst instance.\n{worst.feedback}"
    details = worst.details | {"reward": reward, "progress": progress}
    return replace(_result(worst.folder, details, feedback), instances=instances)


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
    results = tuple(_result(*outcome) for outcome in found)
    return _mean(results) if "instance_of" in results[0].details["dataset"] else results[0]
