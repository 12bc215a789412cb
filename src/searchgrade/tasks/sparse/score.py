"""The sparse reward: the speedup over the starter, if quality holds in every round."""

from searchgrade.errors import GradingError
from searchgrade.settings import SparseSettings
from searchgrade.tasks import CANDIDATE
from searchgrade.tasks.scoring import Gate, Measured, Score, clip, gated


def quality_gates(ndcg: dict[int, float], recall: dict[int, float], options: SparseSettings) -> list[Gate]:
    """Each on its worst round."""
    gates = []
    for name, values in (("ndcg_at_10", ndcg), ("recall_at_100", recall)):
        worst = min(values, key=values.__getitem__)
        bound = getattr(options, f"min_{name}")
        gates.append(Gate(name, values[worst], ">=", bound, detail=f"That is in round {worst}."))
    return gates


def reward(speedup: float, gates: list[Gate], options: SparseSettings) -> Score:
    credit = (speedup - options.zero_credit_speedup) / (
        options.full_credit_speedup - options.zero_credit_speedup
    )
    return Score(
        gated(clip(credit), gates), {"speedup": speedup} | {gate.name: gate.value for gate in gates}, gates
    )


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
