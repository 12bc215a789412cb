"""How two results on the same queries differ: each metric with its interval, and the queries that changed."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from searchgrade.errors import GradingError
from searchgrade.harness.scoring import CANDIDATE
from searchgrade.report import uncertainty
from searchgrade.results.stored import StoredResult

_CONDITIONS = {
    "data": "data",
    "settings": "settings",
    "python": "Python packages",
    "grader": "version of the grader",
}


@dataclass(frozen=True)
class Difference:
    metric: str
    first: float | None
    second: float | None
    interval: tuple[float, float] | None
    """Of the second less the first. It is None for a figure that was measured only once."""


@dataclass(frozen=True)
class ChangedQuery:
    query_id: str
    metric: str
    first: float
    second: float


def _resampled(result: StoredResult) -> dict[str, np.ndarray]:
    """Return the reward and each metric that the task's score gives, for each resampling."""
    if not result.is_complete:
        return {"reward": np.zeros(uncertainty.RESAMPLES)}
    rescorer, (queries, _, rounds) = uncertainty.Rescorer(result), uncertainty.drawings(result)
    figures: dict[str, np.ndarray] = defaultdict(lambda: np.full(uncertainty.RESAMPLES, np.nan))
    for at, drawing in enumerate(zip(queries, rounds, strict=True)):
        if score := rescorer.score(*drawing):
            for name, value in (score.metrics | {"reward": score.reward}).items():
                figures[name][at] = value
    return dict(figures)


def require_comparable(first: StoredResult, second: StoredResult) -> list[str]:
    """Raise GradingError unless the two answered the same queries. Returns in what else they differ."""
    one, other = first.details, second.details
    if one["task"] != other["task"]:
        raise GradingError(f"These are results of two tasks, {one['task']} and {other['task']}.")
    asked = [result.per_query.query_ids for result in (first, second)]
    if all(asked) and asked[0] != asked[1]:
        raise GradingError(
            f"The two have only {len({*asked[0]} & {*asked[1]}):,} of their queries in common, so they "
            "cannot be paired. Grade both with the same dataset, split, seed and secret."
        )
    causes = [what for name, what in _CONDITIONS.items() if one["digests"][name] != other["digests"][name]]
    return causes + (["host"] if one["host"] != other["host"] else [])


def differences(first: StoredResult, second: StoredResult) -> list[Difference]:
    """Return each metric's two values. Both results draw the same queries, so intervals are paired."""
    one, other = (
        {"reward": result.details["reward"]} | result.details["metrics"] for result in (first, second)
    )
    drawn, other_drawn, found = _resampled(first), _resampled(second), []
    for name in (name for name in one | other if name != "scored_round"):
        is_timed_once = (
            name.endswith(("seconds", "speedup", "ratio")) and min(len(first.rounds), len(second.rounds)) < 2
        )
        is_drawn = name in drawn and name in other_drawn and None not in (one[name], other[name])
        has_interval = is_drawn and (first.has_a_call_for_each_query or not is_timed_once)
        interval = uncertainty.interval(other_drawn[name] - drawn[name]) if has_interval else None
        found.append(Difference(name, one.get(name), other.get(name), interval))
    return found


def _quality_by_query(result: StoredResult) -> dict[str, np.ndarray]:
    """Return each query's value of each quality metric, as its mean over the rounds."""
    quality, columns = result.per_query, defaultdict(list)
    for at, (role, number, name) in enumerate(quality.columns):
        if role == CANDIDATE and number and name in result.task.measures:
            columns[name].append(at)
    return {name: quality.values[:, places].mean(axis=1) for name, places in columns.items()}


def changed_queries(first: StoredResult, second: StoredResult) -> list[ChangedQuery]:
    """Return the changes in quality, the largest first."""
    one, other = _quality_by_query(first), _quality_by_query(second)
    changes = [
        ChangedQuery(first.per_query.query_ids[at], name, float(one[name][at]), float(other[name][at]))
        for name in one
        if name in other
        for at in np.flatnonzero(np.abs(one[name] - other[name]) > 1e-9)
    ]
    return sorted(changes, key=lambda change: -abs(change.second - change.first))
