"""The dense reward: accuracy, scaled down where the P95 is slower than that of full credit."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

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
    p95,
)
from searchgrade.tasks.dense.settings import DenseSettings


def median_round(scores: Mapping[int, Score]) -> int:
    """Return the round with the median reward, which of an even count is the lower middle one.

    Among equal rewards the slower round counts as the worse. So spoiling a round can never help.
    """

    def standing(number: int) -> tuple[float, float, int]:
        return scores[number].reward, -scores[number].metrics["p95_seconds"], -number

    return sorted(scores, key=standing)[(len(scores) - 1) // 2]


def _credit(accuracy: Figures, p95_seconds: Figures, options: DenseSettings) -> Figures:
    return accuracy * np.minimum(1.0, options.full_credit_p95_seconds / p95_seconds)


def reward(accuracy: float, p95_seconds: float, options: DenseSettings, detail: str = "") -> Score:
    gate = Gate("accuracy", accuracy, ">=", options.min_accuracy, detail=detail, label="Accuracy@3")
    credit, metrics = (
        _credit(accuracy, p95_seconds, options),
        {"accuracy": accuracy, "p95_seconds": p95_seconds},
    )
    milliseconds = 1000 * p95_seconds, 1000 * options.full_credit_p95_seconds
    losses = [Loss.of("quality", gate.label, accuracy, 1, "full credit needs")] if accuracy < 1 else []
    if p95_seconds > options.full_credit_p95_seconds:
        losses.append(Loss.of("speed", "The P95", *milliseconds, "full credit needs at most", " ms"))
    loss = min(losses, key=lambda one: one.closeness, default=None) if gate.passed else None
    return Score(gated(credit, [gate]), metrics, [gate], loss)


def _lost_queries(calls: Sequence[Mapping[str, Any]], accuracy: float) -> str:
    causes = Counter(f"{call['reason']}: {call['message']}" for call in calls if call["reason"])
    if missed := round(len(calls) * (1 - accuracy)) - causes.total():
        causes["no relevant document in the top 3."] = missed
    listed = " ".join(f"{count} x {cause}" for cause, count in causes.most_common(5))
    return f"Lost in round {calls[0]['round']}: {listed}" if causes else ""


def score(measured: Measured, options: DenseSettings) -> Score:
    accuracies = measured.by_round(CANDIDATE, "accuracy")
    scores = {
        number: reward(
            accuracies[number],
            float(p95([call["seconds"] for call in calls], options.timeout_seconds)),
            options,
        )
        for number, calls in measured.calls.items()
        if len(calls) == measured.queries
    }
    if not scores:
        return Score()
    chosen = median_round(scores)
    calls, accuracy = measured.calls[chosen], accuracies[chosen]
    result = reward(accuracy, scores[chosen].metrics["p95_seconds"], options, _lost_queries(calls, accuracy))
    result.metrics.update(cold_start_seconds=calls[0]["seconds"], scored_round=chosen)
    return result


def score_resamples(drawn: Resamples, options: DenseSettings) -> np.ndarray:
    accuracy = drawn.quality(CANDIDATE, "accuracy")
    credit = _credit(accuracy, p95(drawn.seconds(CANDIDATE), options.timeout_seconds), options)
    rewards = np.sort(credit * keeps(accuracy, ">=", options.min_accuracy))
    return rewards[:, (rewards.shape[1] - 1) // 2]
