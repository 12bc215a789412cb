"""Bootstrap intervals of a reward, by scoring resampled queries and rounds with the task's own formula."""

import functools
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from searchgrade.errors import GradingError
from searchgrade.harness.scoring import CANDIDATE, UNTIMED, Measured, Resamples, Score
from searchgrade.results.progress import of_loss, of_reward
from searchgrade.results.stored import StoredResult

RESAMPLES = 1000

type Indices = Sequence[int] | np.ndarray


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

    def reward(self, queries: Indices, rounds: Indices) -> float:
        """Return the reward, or NaN where that sample would have been no measurement."""
        return float(score.reward) if (score := self.score(queries, rounds)) else math.nan

    def score(self, queries: Indices, rounds: Indices) -> Score | None:
        averages = np.bincount(queries, minlength=len(self._values)) @ self._values / len(queries)
        calls, means = {}, []
        for number, source in enumerate([UNTIMED, *rounds]):  # every sample keeps the untimed calls
            found = self._calls[source]
            calls[number] = [found[at] for at in queries] if self._by_query and found else found
            means += [
                {"role": role, "round": number, "name": name, "value": value}
                for (role, of_round, name), value in zip(self._columns, averages, strict=True)
                if of_round == source
            ]
        try:
            return self._score(Measured(calls, means, len(queries)), self._options)
        except GradingError:
            return None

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
def _drawn_queries(count: int, first: int | None) -> tuple[np.ndarray, np.ndarray]:
    """Return the drawn queries, and how often each drawing has each. `first` is in every drawing just once.

    Results on the same queries draw the same samples of them, so that their differences are paired.
    """
    kept = [] if first is None else [first]
    others = np.delete(np.arange(count, dtype=np.int32), kept)
    drawn = np.random.default_rng(0).choice(others, (RESAMPLES, len(others)))
    queries = np.hstack([np.full((RESAMPLES, len(kept)), kept, np.int32), drawn])
    return queries, np.array([np.bincount(drawing, minlength=count) for drawing in queries], float)


def drawings(result: StoredResult) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return for each resampling its queries, how often it has each, and its rounds.

    Where each query is a call, every round has exactly one cold start, so the first query is not drawn.
    """
    query_ids = result.per_query.query_ids
    first = query_ids.index(result.calls[0]["query_id"]) if result.has_a_call_for_each_query else None
    of_rounds = np.random.default_rng(int(result.details["digests"]["result"], 16))
    return *_drawn_queries(len(query_ids), first), of_rounds.choice(
        result.rounds, (RESAMPLES, len(result.rounds))
    )


@dataclass(frozen=True)
class Resampled:
    """A result's figures in each resampling of the queries and the rounds."""

    rewards: np.ndarray
    merits: np.ndarray
    """Like `progress`, these follow the rewards, and also order those that are 0."""


def resampled(result: StoredResult) -> Resampled:
    if not result.is_complete:
        return Resampled(np.zeros(RESAMPLES), np.full(RESAMPLES, result.progress))
    rescorer, (queries, counts, rounds) = Rescorer(result), drawings(result)
    drawn = rescorer.resamples(queries, counts, rounds)
    if all_at_once := result.task.score_resamples:
        rewards = all_at_once(drawn, result.options)
    else:
        rewards = np.array([rescorer.reward(*drawing) for drawing in zip(queries, rounds, strict=True)])
    if rewards.all():
        return Resampled(rewards, of_reward(rewards))
    # A result that is only too slow is told from others by its time, and any other by its quality.
    if not result.details["reward"] and (result.details.get("loss") or {}).get("kind") == "speed":
        at_zero = of_loss("speed", 1 / (1 + np.median(drawn.seconds(CANDIDATE), axis=(1, 2))))
    else:
        qualities = [drawn.quality(CANDIDATE, name).mean(axis=1) for name in result.task.measures]
        at_zero = of_loss("quality", np.mean(qualities, axis=0))
    return Resampled(rewards, np.where(rewards == 0, at_zero, of_reward(rewards)))


def rewards_by_round(result: StoredResult) -> list[float]:
    """Return what each round would have earned alone."""
    if not result.is_complete:
        return []
    rescorer = Rescorer(result)
    return [rescorer.reward(range(len(result.per_query.query_ids)), [number]) for number in result.rounds]


def interval(samples: np.ndarray) -> tuple[float, float]:
    """Return the middle 95%."""
    low, high = np.nanpercentile(samples, [2.5, 97.5])
    return float(low), float(high)


def can_tell_apart(one: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Say of each row of `others` whether the middle 95% of its differences from `one` leaves out 0."""
    differences = np.round(one - others, 12)
    most = 0.025 * np.count_nonzero(~np.isnan(differences), axis=-1)
    return np.asarray(np.minimum((differences <= 0).sum(axis=-1), (differences >= 0).sum(axis=-1)) < most)


def wilson(share: float, count: int) -> tuple[float, float]:
    """Return the 95% interval of a share. Resampling cannot show that 20 of 20 is short of certain."""
    z = 1.959964
    middle = share + z * z / (2 * count)
    reach = z * (share * (1 - share) / count + z * z / (4 * count * count)) ** 0.5
    return (middle - reach) / (1 + z * z / count), (middle + reach) / (1 + z * z / count)
