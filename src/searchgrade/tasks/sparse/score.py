"""The sparse reward: the speedup over the starter, if quality holds in every round."""

import numpy as np

from searchgrade.errors import GradingError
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
from searchgrade.tasks.sparse.settings import SparseSettings


def quality_gates(ndcg: dict[int, float], recall: dict[int, float], options: SparseSettings) -> list[Gate]:
    """Return the two gates, each with the value of its worst round."""
    gates = []
    for name, label, values in (("ndcg_at_10", "NDCG@10", ndcg), ("recall_at_100", "Recall@100", recall)):
        worst = min(values, key=values.__getitem__)
        bound = getattr(options, f"min_{name}")
        gates.append(Gate(name, values[worst], ">=", bound, detail=f"That is in round {worst}.", label=label))
    return gates


def _credit(speedup: Figures, options: SparseSettings) -> Figures:
    span = options.full_credit_speedup - options.zero_credit_speedup
    return np.clip((speedup - options.zero_credit_speedup) / span, 0, 1)


def reward(speedup: float, gates: list[Gate], options: SparseSettings) -> Score:
    metrics = {"speedup": speedup} | {gate.name: gate.value for gate in gates}
    credit, loss = _credit(speedup, options), None
    if credit < 1 and all(gate.passed for gate in gates):
        bound = options.full_credit_speedup if credit else options.zero_credit_speedup
        loss = Loss.of(
            "speed", "The speedup", speedup, bound, "full credit needs" if credit else "credit starts above"
        )
    return Score(gated(credit, gates), metrics, gates, loss)


def score(measured: Measured, options: SparseSettings) -> Score:
    def gates_of(role: str) -> list[Gate]:
        return quality_gates(
            measured.by_round(role, "ndcg_at_10"), measured.by_round(role, "recall_at_100"), options
        )

    starter_seconds, seconds = measured.median_seconds("starter"), measured.median_seconds(CANDIDATE)
    if starter_seconds is None:
        return Score()
    starter_gates = gates_of("starter")
    for gate in starter_gates:
        if not gate.passed:
            raise GradingError(
                f"The starter fails its own gate on this data, so there is no measurement: {gate.message} "
                f"Lower `min_{gate.name}`, or use other queries."
            )
    result = Score() if seconds is None else reward(starter_seconds / seconds, gates_of(CANDIDATE), options)
    if seconds is not None:
        overlaps = {
            name: min(measured.by_round(CANDIDATE, name).values())
            for name in ("overlap_at_10", "overlap_at_100")
        }
        result.metrics.update(overlaps, seconds=seconds)
    result.metrics.update(
        {f"starter_{gate.name}": gate.value for gate in starter_gates}, starter_seconds=starter_seconds
    )
    return result


def score_resamples(drawn: Resamples, options: SparseSettings) -> np.ndarray:
    def passes(role: str) -> np.ndarray:
        bounds = {"ndcg_at_10": options.min_ndcg_at_10, "recall_at_100": options.min_recall_at_100}
        return np.all(
            [keeps(drawn.quality(role, name), ">=", bound) for name, bound in bounds.items()], axis=(0, 2)
        )

    credit = _credit(drawn.median_seconds("starter") / drawn.median_seconds(CANDIDATE), options)
    return np.where(passes("starter"), credit * passes(CANDIDATE), np.nan)
