"""`progress`: a figure from 0 to 1 that follows the reward, and also orders the results whose reward is 0."""

from collections.abc import Mapping
from typing import Any

from searchgrade.errors import Reason

_BROKEN_RULES = {
    *(Reason.INVALID_SUBMISSION, Reason.INTEGRITY),
    *(Reason.SINGLE_PROCESS, Reason.LEFTOVER_PROCESS, Reason.NONDETERMINISTIC),
}
_OF_FAILURE = {"build": 0.05, "run": 0.1}
_RANGE_OF_LOSS = {"quality": (0.2, 0.4), "speed": (0.4, 0.5)}


def of_loss(kind: str, closeness: Any) -> Any:
    """Return the progress of a result with reward 0 that ran to its end, or of each in an array."""
    low, high = _RANGE_OF_LOSS[kind]
    return low + (high - low) * closeness


def of_reward(reward: Any) -> Any:
    """Return the progress of a reward above 0, which is above that of every result with reward 0."""
    return 0.5 + reward / 2


def progress_of(details: Mapping[str, Any]) -> float | None:
    """Return the progress of a result, or None if it has no reward."""
    if details["reward"] != 0:
        return None if details["reward"] is None else of_reward(details["reward"])
    if details["reason"] in _BROKEN_RULES:
        return 0.0
    if details["failed_in"]:
        return _OF_FAILURE[details["failed_in"]]
    loss = details["loss"] or {"kind": "quality", "closeness": 0.0}
    return float(of_loss(loss["kind"], loss["closeness"]))
