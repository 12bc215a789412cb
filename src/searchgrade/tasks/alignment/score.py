"""The alignment reward: the share of the ridge baseline's errors that is put right, if it is fast enough."""

import numpy as np

from searchgrade.errors import GradingError, Reason
from searchgrade.harness.scoring import (
    CANDIDATE,
    Figures,
    Gate,
    Loss,
    Measured,
    Resamples,
    Score,
    gated,
    keeps,
)
from searchgrade.tasks.alignment.settings import AlignmentSettings

_RATIO = "Its share of the teacher's time"


def _credit(accuracy: Figures, baseline_accuracy: Figures) -> Figures:
    return np.clip((accuracy - baseline_accuracy) / (1 - baseline_accuracy), 0, 1)


def reward(accuracy: float, baseline_accuracy: float, cost: float, options: AlignmentSettings) -> Score:
    """Return the score. `cost` is the share of the teacher's time or, with `max_seconds`, the time itself."""
    name, label = ("seconds", "Its time in seconds") if options.max_seconds else ("runtime_ratio", _RATIO)
    bound = options.max_seconds or options.max_runtime_ratio
    gate = Gate(name, cost, "<=", bound, Reason.RUNTIME_GATE, label=label)
    credit, loss = _credit(accuracy, baseline_accuracy), None
    if not credit:
        loss = Loss.of(
            "quality", "Accuracy@1", accuracy, baseline_accuracy, "credit starts above the baseline's"
        )
    elif credit < 1 and gate.passed:
        loss = Loss.of("quality", "Accuracy@1", accuracy, 1, "full credit needs")
    return Score(gated(credit, [gate]), {"accuracy": accuracy, name: cost}, [gate], loss)


def score(measured: Measured, options: AlignmentSettings) -> Score:
    roles = {"accuracy": CANDIDATE, "baseline_accuracy": "ridge", "teacher_accuracy": "teacher"}
    metrics = {
        name: min(found.values())
        for name, role in roles.items()
        if (found := measured.by_round(role, "accuracy"))
    }
    if metrics.get("baseline_accuracy") == 1:
        raise GradingError(
            "The ridge baseline answers every query, so nothing can beat it and there is no measurement. "
            "Use more or harder queries."
        )
    seconds, teacher_seconds = measured.median_seconds(CANDIDATE), measured.median_seconds("teacher")
    if seconds is None or "baseline_accuracy" not in metrics or not (teacher_seconds or options.max_seconds):
        return Score(metrics=metrics)
    result = reward(
        metrics["accuracy"], metrics["baseline_accuracy"], seconds / (teacher_seconds or 1), options
    )
    result.metrics.update(
        metrics | {"seconds": seconds} | ({"teacher_seconds": teacher_seconds} if teacher_seconds else {})
    )
    return result


def score_resamples(drawn: Resamples, options: AlignmentSettings) -> np.ndarray:
    accuracy, baseline = (drawn.quality(role, "accuracy").min(axis=1) for role in (CANDIDATE, "ridge"))
    cost = drawn.median_seconds(CANDIDATE) / (1 if options.max_seconds else drawn.median_seconds("teacher"))
    credit = _credit(accuracy, np.where(baseline == 1, np.nan, baseline))
    return np.asarray(credit * keeps(cost, "<=", options.max_seconds or options.max_runtime_ratio))
