"""The quality of each round, and the reward that the rounds so far still allow."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa

from searchgrade.formats import tables
from searchgrade.harness.call_log import CallLog
from searchgrade.harness.prepared_task import PreparedTask
from searchgrade.harness.scoring import CANDIDATE, Measured
from searchgrade.sandbox.spec import Ending
from searchgrade.settings.task import TaskSettings

Row = Mapping[str, Any]
_INSTANT_SECONDS, _ENDLESS_SECONDS = 1e-9, 1e9


def _values[S: TaskSettings](
    prepared: PreparedTask[S], logs: Sequence[CallLog]
) -> Iterator[tuple[dict[str, Any], list[float]]]:
    """Yield the role, round and name of each metric, with its values in the order of the queries."""
    rankings = {key: found for log in logs for key, found in log.rankings.items()}
    reference = rankings.get((prepared.task.overlap_with or "", 1))
    for (role, number), found in rankings.items():
        values = prepared.answer_key.quality(found)
        if reference and role == CANDIDATE:
            values = values | prepared.answer_key.overlaps(found, reference)
        for name, by_query in values.items():
            yield {"role": role, "round": number, "name": name}, by_query


def mean_qualities[S: TaskSettings](
    prepared: PreparedTask[S], logs: Sequence[CallLog]
) -> list[dict[str, Any]]:
    """Return the role, round, name and mean value of each metric."""
    return [described | {"value": statistics.fmean(values)} for described, values in _values(prepared, logs)]


def metrics_table[S: TaskSettings](prepared: PreparedTask[S], logs: Sequence[CallLog]) -> pa.Table:
    """Return a table with tables.METRICS. Its rows without a query id are the means."""
    columns: dict[str, list[Any]] = {name: [] for name in tables.METRICS.names}
    for described, values in _values(prepared, logs):
        for name, value in described.items():
            columns[name] += [value] * (len(values) + 1)
        columns["query_id"] += [*prepared.answer_key.labels, None]
        columns["value"] += [*values, statistics.fmean(values)]
    return pa.table(columns, tables.METRICS)


def by_round(calls: Iterable[Row]) -> dict[int, list[Row]]:
    found = defaultdict(list)
    for call in calls:
        found[call["round"]].append(call)
    return found


def longest_seconds(call: Row) -> float:
    """Return a call's time, or the most that it could have been if it was cut short."""
    return _ENDLESS_SECONDS if call["ending"] == Ending.CUT_SHORT else float(call["seconds"])


def best_possible_reward[S: TaskSettings](
    prepared: PreparedTask[S],
    logs: Sequence[CallLog],
    seconds: Callable[[Row], float] = longest_seconds,
) -> float:
    """Return the reward if the rounds after these go perfectly. `seconds` may correct the calls so far."""
    calls = by_round(call | {"seconds": seconds(call)} for log in logs for call in log.calls)
    means = mean_qualities(prepared, logs)
    last_calls, last_means = calls[len(logs)], [mean for mean in means if mean["round"] == len(logs)]
    for number in range(len(logs) + 1, prepared.options.rounds + 1):
        calls[number] = [
            {**call, "round": number, "reason": None}
            | {"seconds": _INSTANT_SECONDS if call["role"] == CANDIDATE else _ENDLESS_SECONDS}
            for call in last_calls
        ]
        means += [
            mean | {"round": number} | ({"value": 1.0} if mean["role"] == CANDIDATE else {})
            for mean in last_means
        ]
    return prepared.task.score(Measured(calls, means, prepared.dataset.queries), prepared.options).reward
