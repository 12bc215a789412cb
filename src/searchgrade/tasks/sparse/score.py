"""The sparse reward: the speedup over the starter, if quality holds in every round."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from searchgrade.errors import GradingError
from searchgrade.harness.scoring import (
    CANDIDATE,
    UNTIMED,
    Figures,
    Gate,
    Loss,
    Measured,
    Resamples,
    Score,
    gated,
    keeps,
)
from searchgrade.tasks.sparse.protocol import NO_SEARCH
from searchgrade.tasks.sparse.settings import SparseSettings

SHARES_OF_STARTER = {"ndcg_at_10": 0.98, "recall_at_100": 0.99}
"""The gates that the settings leave open, as shares of the starter's quality."""
LABELS = {"ndcg_at_10": "NDCG@10", "recall_at_100": "Recall@100"}
_LEAST_STARTER_NDCG = 0.05


def _bound(name: str, starter: Figures, options: SparseSettings) -> Figures:
    fixed: float | None = getattr(options, f"min_{name}")
    return SHARES_OF_STARTER[name] * starter if fixed is None else fixed


def quality_gates(
    values: Mapping[str, Mapping[int, float]], starter: Mapping[str, float], options: SparseSettings
) -> list[Gate]:
    """Return the two gates, each with the value of its worst round. `values` are by metric and round."""
    gates = []
    for name, label in LABELS.items():
        worst, bound = (
            min(values[name], key=values[name].__getitem__),
            float(_bound(name, starter[name], options)),
        )
        gates.append(
            Gate(name, values[name][worst], ">=", bound, detail=f"That is in round {worst}.", label=label)
        )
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


def _starter_notes(starter: Mapping[str, float], options: SparseSettings) -> list[str]:
    """Return a note for each gate that the starter misses, or raise if there is then no measurement."""
    if starter["ndcg_at_10"] < _LEAST_STARTER_NDCG:
        raise GradingError(
            f"The starter's NDCG@10 is {starter['ndcg_at_10']:.3f}, and under {_LEAST_STARTER_NDCG} a gate "
            "says nothing, so there is no measurement. Check that the labels belong to this data."
        )
    gates = quality_gates({name: {1: value} for name, value in starter.items()}, starter, options)
    missed = [gate for gate in gates if not gate.passed]
    if missed and options.starter_must_pass:
        raise GradingError(
            f"The starter fails its own gate on this data, so there is no measurement: "
            f"{missed[0].loss.sentence} "
            f"Lower `min_{missed[0].name}`, or set it to null to follow the starter."
        )
    return [f"The starter itself misses a gate on these queries: {gate.loss.sentence}" for gate in missed]


def _size_notes(measured: Measured, starter_seconds: float, options: SparseSettings) -> list[str]:
    """Return a note if no search at all would be fast enough for any credit."""
    least = [call["seconds"] for call in measured.calls.get(UNTIMED, ()) if call["role"] == NO_SEARCH]
    if not least or starter_seconds / least[0] > options.zero_credit_speedup:
        return []
    return [
        f"This data is too small for a reward. Without any search, starting Python with NumPy and writing "
        f"results takes {least[0]:.2f} s, which is a speedup of {starter_seconds / least[0]:.1f}. Credit "
        f"starts above {options.zero_credit_speedup:g}. The `calibrate` target writes thresholds that fit."
    ]


def score(measured: Measured, options: SparseSettings) -> Score:
    starter_seconds, seconds = measured.median_seconds("starter"), measured.median_seconds(CANDIDATE)
    if starter_seconds is None:
        return Score()
    starter = {name: min(measured.by_round("starter", name).values()) for name in LABELS}
    notes = _starter_notes(starter, options)
    result = Score()
    if seconds is not None:
        gates = quality_gates({name: measured.by_round(CANDIDATE, name) for name in LABELS}, starter, options)
        result = replace(
            reward(starter_seconds / seconds, gates, options),
            notes=notes + _size_notes(measured, starter_seconds, options),
        )
        overlaps = {
            name: min(measured.by_round(CANDIDATE, name).values())
            for name in ("overlap_at_10", "overlap_at_100")
        }
        result.metrics.update(overlaps, seconds=seconds)
    result.metrics.update(
        {f"starter_{name}": value for name, value in starter.items()}, starter_seconds=starter_seconds
    )
    return result


def score_resamples(drawn: Resamples, options: SparseSettings) -> np.ndarray:
    starter = {name: drawn.quality("starter", name).min(axis=1) for name in LABELS}

    def passes(role: str) -> np.ndarray:
        worst = {name: drawn.quality(role, name).min(axis=1) for name in LABELS}
        return np.all(
            [keeps(worst[name], ">=", _bound(name, starter[name], options)) for name in LABELS], axis=0
        )

    credit = _credit(drawn.median_seconds("starter") / drawn.median_seconds(CANDIDATE), options)
    is_sound = starter["ndcg_at_10"] >= _LEAST_STARTER_NDCG
    is_sound &= passes("starter") | (not options.starter_must_pass)
    return np.where(is_sound, credit * passes(CANDIDATE), np.nan)


def fitted_thresholds(metrics: Mapping[str, float], options: SparseSettings) -> dict[str, float]:
    """Return thresholds at which `tuned` has full credit, if it is under halfway to that with those in force.

    They keep the contract's proportion, but the starter earns nothing if `tuned` is clearly faster.
    """
    full = float(f"{metrics.get('speedup', math.inf):.3g}")
    if full >= (options.zero_credit_speedup + options.full_credit_speedup) / 2:
        return {}
    return {
        "zero_credit_speedup": round(max(full / 4, min(1.1, 0.75 * full)), 3),
        "full_credit_speedup": full,
    }
