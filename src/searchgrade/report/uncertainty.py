"""Bootstrap intervals of a reward, by scoring resampled queries and rounds with the task's own formula."""

import functools
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from searchgrade.errors import GradingError, Reason
from searchgrade.harness.scoring import UNTIMED, Measured, Resamples
from searchgrade.results.stored import StoredResult

RESAMPLES = 1000
_GATE_REASONS = (None, Reason.QUALITY_GATE, Reason.RUNTIME_GATE)


class Rescorer:
    """Scores a result again on some of its queries and rounds, which may repeat."""

    def __init__(self, result: StoredResult) -> None:
        self._score, self._options = result.task.score, result.options
        self._values, self._columns = result.per_query.values, result.per_query.columns
        self._by_query = result.has_a_call_for_each_query
        place = {query_id: at for at, query_id in enumerate(result.per_query.query_ids)}
        self._calls: dict[int, list[dict[str, Any]]] = defaultdict(list)
        for call in sorted(result.calls, key=lambda call: place.get(call["query_id"], 0)):
            self._calls[call["round"]].append(call)

    def reward(self, queries: Sequence[int], rounds: Sequence[int]) -> float:
        """Return the reward, or NaN where that sample would have been no measurement."""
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

    def resamples(self, queries: np.ndarray, counts: np.ndarray, rounds: np.ndarray) -> Resamples:
        """Return many drawings at once. `counts` says how often each has each query."""
        averages, numbers = counts @ self._values / queries.shape[1], sorted(filter(None, self._calls))
        drawings, places = np.arange(len(rounds))[:, None], np.searchsorted(numbers, rounds)

        def seconds(role: str) -> np.ndarray:
            found = np.array(
                [[call["seconds"] for call in self._calls[one] if call["role"] == role] for one in numbers]
            )
            return np.asarray(
                found[places[:, :, None], queries[:, None, :]] if self._by_query else found[places]
            )

        def quality(role: str, name: str) -> np.ndarray:
            columns = {
                number: at for at, (own, number, of) in enumerate(self._columns) if (own, of) == (role, name)
            }
            untimed = averages[:, [columns.pop(UNTIMED)] if UNTIMED in columns else []]
            timed = (
                [averages[drawings, np.array([columns[one] for one in numbers])[places]]] if columns else []
            )
            return np.hstack([untimed, *timed])

        return Resamples(seconds, quality)


@functools.lru_cache(1)
def _drawn_queries(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the drawn queries, and how often each drawing has each.

    Results on the same queries draw the same samples of them, so that their differences are paired.
    """
    queries = np.random.default_rng(0).integers(count, size=(RESAMPLES, count))
    return queries, np.array([np.bincount(drawing, minlength=count) for drawing in queries], float)


def resampled_rewards(result: StoredResult) -> np.ndarray:
    """Return the reward of each resampling of the queries and the rounds."""
    if result.details["reason"] not in _GATE_REASONS:
        return np.zeros(RESAMPLES)
    rescorer, (queries, counts) = Rescorer(result), _drawn_queries(len(result.per_query.query_ids))
    of_rounds = np.random.default_rng(int(result.details["digests"]["result"], 16))
    rounds = of_rounds.choice(result.rounds, (RESAMPLES, len(result.rounds)))
    if all_at_once := result.task.score_resamples:
        return all_at_once(rescorer.resamples(queries, counts, rounds), result.options)
    return np.array(
        [rescorer.reward(*drawing) for drawing in zip(queries.tolist(), rounds.tolist(), strict=True)]
    )


def rewards_by_round(result: StoredResult) -> list[float]:
    """Return what each round would have earned alone."""
    if result.details["reason"] not in _GATE_REASONS:
        return []
    rescorer = Rescorer(result)
    return [rescorer.reward(range(len(result.per_query.query_ids)), [number]) for number in result.rounds]


def interval(samples: np.ndarray) -> tuple[float, float]:
    """Return the middle 95%."""
    low, high = np.nanpercentile(samples, [2.5, 97.5])
    return float(low), float(high)


def can_tell_apart(one: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Say of each row of `others` whether the middle 95% of its differences from `one` leaves out 0."""
    differences = one - others
    most = 0.025 * np.count_nonzero(~np.isnan(differences), axis=-1)
    return np.asarray(np.minimum((differences <= 0).sum(axis=-1), (differences >= 0).sum(axis=-1)) < most)


def wilson(share: float, count: int) -> tuple[float, float]:
    """Return the 95% interval of a share. Resampling cannot show that 20 of 20 is short of certain."""
    z = 1.959964
    middle = share + z * z / (2 * count)
    reach = z * (share * (1 - share) / count + z * z / (4 * count * count)) ** 0.5
    return (middle - reach) / (1 + z * z / count), (middle + reach) / (1 + z * z / count)
