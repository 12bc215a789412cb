"""Quality for each query of each run, and its mean."""

import statistics
from collections.abc import Iterator, Mapping
from typing import Any

from searchgrade import quality
from searchgrade.datasets.labels import Labels
from searchgrade.tasks import CANDIDATE, Task

_OVERLAP_DEPTHS = (10, 100)


def rows_of_run(
    task: Task, labels: Labels, role: str, number: int, run: quality.Run, starter: quality.Run | None
) -> list[dict[str, Any]]:
    """Return rows of tables.METRICS. Those without a query id are the means."""
    values = quality.per_query(task.measures, labels, run)
    if starter is not None and role == CANDIDATE:
        for depth in _OVERLAP_DEPTHS:
            values[f"overlap_at_{depth}"] = dict(quality.overlaps(run, starter, list(labels), depth))
    return [
        {"role": role, "round": number, "query_id": query_id, "name": name, "value": value}
        for name, by_query in values.items()
        for query_id, value in [*by_query.items(), (None, statistics.fmean(by_query.values()))]
    ]


def metric_rows(
    task: Task, labels: Labels, runs: Mapping[tuple[str, int], quality.Run]
) -> Iterator[dict[str, Any]]:
    """Yield the rows of all runs, which are given by role and round."""
    for (role, number), run in runs.items():
        yield from rows_of_run(task, labels, role, number, run, runs.get(("starter", 1)))
