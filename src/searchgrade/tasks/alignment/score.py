"""The alignment reward: the share of the ridge baseline's errors that is put right, if it is fast enough."""

from searchgrade.errors import GradingError, Reason
from searchgrade.settings import AlignmentSettings
from searchgrade.tasks import CANDIDATE
from searchgrade.tasks.scoring import Gate, Measured, Score, clip, gated


def reward(
    accuracy: float, baseline_accuracy: float, runtime_ratio: float, options: AlignmentSettings
) -> Score:
    gates = [Gate("runtime_ratio", runtime_ratio, "<=", options.max_runtime_ratio, Reason.RUNTIME_GATE)]
    credit = clip((accuracy - baseline_accuracy) / (1 - baseline_accuracy))
    return Score(gated(credit, gates), {"accuracy": accuracy, "runtime_ratio": runtime_ratio}, gates)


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
