"""Bootstrap intervals of a reward, by scoring resampled queries and rounds with the task's own formula."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from searchgrade.errors import GradingError, Reason
from searchgrade.report.result import Result
from searchgrade.tasks.scoring import Measured

RESAMPLES = 1000
_GATE_REASONS = (None, Reason.QUALITY_GATE, Reason.RUNTIME_GATE)


class Rescorer:
    def __init__(self, result: Result) -> None:
        self._score, self._options = result.task.module("score").score, result.options
        self._values, self._columns = result.per_query.to_numpy(), list(result.per_query.columns)
        self._by_query = result.task.serves
        place = {query_id: at for at, query_id in enumerate(result.per_query.index)}
        self._calls: dict[int, list[dict[str, Any]]] = defaultdict(list)
        for call in sorted(result.calls, key=lambda call: place.get(call["query_id"], 0)):
            self._calls[call["round"]].append(call)

    def reward(self, queries: Sequence[int], rounds: Sequence[int]) -> float:
        """NaN where that sample would have been no measurement."""
        averages = np.bincount(queries, minlength=len(self._values)) @ self._values / len(queries)
        calls, means = {}, []
        for number, source in enumerate(
            [0, *rounds]
        ):  # round 0 is the untimed calls, which every sample keeps
            found = self._calls[source]
            calls[number] = [found[at] for at in queries] if self._by_query and found else found
            means += [
                {"role": role, "round": number, "name": name, "value": value}
                for (role, of_round, name), value in zip(self._columns, averages, strict=True)
                if of_round == source
            ]
        try:
            return float(self._score(Measured(calls, means, len(queries)), self._options).reward)
        except GradingError:
            return float("nan")


def resampled_rewards(result: Result) -> np.ndarray:
    """Results on the same queries draw the same samples of them, so that their differences are paired."""
    if result.details["reason"] not in _GATE_REASONS:
        return np.zeros(RESAMPLES)
    rescorer, count, rounds = Rescorer(result), len(result.per_query), result.rounds
    of_queries = np.random.default_rng(0)
    of_rounds = np.random.default_rng(int(result.details["digests"]["result"], 16))
    draws = (
        (of_queries.integers(count, size=count).tolist(), of_rounds.choice(rounds, len(rounds)).tolist())
        for _ in range(RESAMPLES)
    )
    return np.array([rescorer.reward(*draw) for draw in draws])


def rewards_by_round(result: Result) -> list[float]:
    """What each round would have earned alone."""
    if result.details["reason"] not in _GATE_REASONS:
        return []
    rescorer = Rescorer(result)
    return [rescorer.reward(range(len(result.per_query)), [number]) for number in result.rounds]


def interval(samples: np.ndarray) -> tuple[float, float]:
    """The middle 95%."""
    low, high = np.nanpercentile(samples, [2.5, 97.5])
    return float(low), float(high)


def can_tell_apart(one: np.ndarray, other: np.ndarray) -> bool:
    low, high = interval(one - other)
    return low > 0 or high < 0


def wilson(share: float, count: int) -> tuple[float, float]:
    """The 95% interval of a share. Resampling cannot show that 20 of 20 is short of certain."""
    z = 1.959964
    middle = share + z * z / (2 * count)
    reach = z * (share * (1 - share) / count + z * z / (4 * count * count)) ** 0.5
    return (middle - reach) / (1 + z * z / count), (middle + reach) / (1 + z * z / count)
