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


def _credit(accuracy: Figures, baseline_accuracy: Figures) -> Figures:
    return np.clip((accuracy - baseline_accuracy) / (1 - baseline_accuracy), 0, 1)


def reward(
    accuracy: float, baseline_accuracy: float, runtime_ratio: float, options: AlignmentSettings
) -> Score:
    label = "Its share of the teacher's time"
    gate = Gate(
        "runtime_ratio", runtime_ratio, "<=", options.max_runtime_ratio, Reason.RUNTIME_GATE, label=label
    )
    credit, loss = _credit(accuracy, baseline_accuracy), None
    if not credit:
        loss = Loss.of(
            "quality", "Accuracy@1", accuracy, baseline_accuracy, "credit starts above the baseline's"
        )
    elif credit < 1 and gate.passed:
        loss = Loss.of("quality", "Accuracy@1", accuracy, 1, "full credit needs")
    return Score(gated(credit, [gate]), {"accuracy": accuracy, "runtime_ratio": runtime_ratio}, [gate], loss)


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
    if seconds is None or teacher_seconds is None:
        return Score(metrics=metrics)
    result = reward(metrics["accuracy"], metrics["baseline_accuracy"], seconds / teacher_seconds, options)
    result.metrics.update(metrics, seconds=seconds, teacher_seconds=teacher_seconds)
    return result


def score_resamples(drawn: Resamples, options: AlignmentSettings) -> np.ndarray:
    accuracy, baseline = (drawn.quality(role, "accuracy").min(axis=1) for role in (CANDIDATE, "ridge"))
    ratio = drawn.median_seconds(CANDIDATE) / drawn.median_seconds("teacher")
    credit = _credit(accuracy, np.where(baseline == 1, np.nan, baseline))
    return np.asarray(credit * keeps(ratio, "<=", options.max_runtime_ratio))
