"""The dense reward: accuracy, scaled down where the P95 is slower than that of full credit."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from searchgrade.settings import DenseSettings
from searchgrade.tasks import CANDIDATE
from searchgrade.tasks.scoring import Gate, Measured, Score, gated


def p95(seconds: Sequence[float], cap_seconds: float) -> float:
    """By nearest rank: the 19th of 20."""
    return min(sorted(seconds)[-(-95 * len(seconds) // 100) - 1], cap_seconds)


def median_round(p95_by_round: Mapping[int, float]) -> int:
    """Ties go by round number. Of an even count, the slower of the middle two is taken."""
    return sorted(p95_by_round, key=lambda number: (p95_by_round[number], number))[len(p95_by_round) // 2]


def reward(accuracy: float, p95_seconds: float, options: DenseSettings, detail: str = "") -> Score:
    gates = [Gate("accuracy", accuracy, ">=", options.min_accuracy, detail=detail)]
    credit = accuracy * min(1.0, options.full_credit_p95_seconds / p95_seconds)
    return Score(gated(credit, gates), {"accuracy": accuracy, "p95_seconds": p95_seconds}, gates)


def _losses(calls: Sequence[Mapping[str, Any]], accuracy: float) -> str:
    causes = Counter(f"{call['reason']}: {call['message']}" for call in calls if call["reason"])
    if missed := round(len(calls) * (1 - accuracy)) - causes.total():
        causes["no relevant document in the top 3."] = missed
    listed = " ".join(f"{count} x {cause}" for cause, count in causes.most_common(5))
    return f"Lost in round {calls[0]['round']}: {listed}" if causes else ""


def score(measured: Measured, options: DenseSettings) -> Score:
    rounds = measured.calls
    p95s = {
        number: p95([call["seconds"] for call in calls], options.timeout_seconds)
        for number, calls in rounds.items()
        if len(calls) == measured.queries
    }
    if not p95s:
        return Score()
    chosen = median_round(p95s)
    accuracy = measured.by_round(CANDIDATE, "accuracy")[chosen]
    result = reward(accuracy, p95s[chosen], options, _losses(rounds[chosen], accuracy))
    result.metrics.update(cold_start_seconds=rounds[chosen][0]["seconds"], scored_round=chosen)
    return result
