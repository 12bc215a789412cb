"""Chooses the cheapest sweep that stays close to exact search on sample queries.

Costs are counted in postings added, not timed, so that a build is repeatable.
"""

from collections.abc import Iterator

import numpy as np
from engine import prune, search
from index import Index
from queries import from_numbers
from relevance import chances
from sweeping import Sweep
from texts import Texts

# The share of the exact top 10 that other queries should get, and the margin for chance, in standard errors.
_TOP_OVERLAP, _TOP_MARGIN = 0.95, 2.5
# The share of exact search's relevant documents that they may be expected to lose, and the margin.
_LOSS, _LOSS_MARGIN = 0.004, 1
# Invented queries are not the real ones, so on them a sweep must lose only this part as much.
_INVENTED_STRICTNESS = 0.25
_MIN_SAMPLES, _MAX_SAMPLES = 100, 500

# The cost of a slot in a sweep and in exact search, a candidate, a finalist's term, and a sweep's calls.
_SWEPT_SLOT, _EXACT_SLOT, _CANDIDATE, _FINALIST_TERM, _CALLS = 1 / 16, 1, 45, 1, 25_000
_CANDIDATES = np.geomspace(200, 25_600, 29).round().astype(int).tolist()


def choose_sweep(index: Index, public: Texts, relevant: list[list[int]]) -> Sweep | None:
    """`relevant` has the rows that are labelled for each public query. None means exact search."""
    trials = [_Trial(index, public[:_MAX_SAMPLES], relevant[:_MAX_SAMPLES], 1)] if len(public) else []
    if len(public) < _MIN_SAMPLES:
        trials.append(_Trial(index, _invented(index), [], _INVENTED_STRICTNESS))
    least, best = 0.8 * trials[0].exact_costs.mean(), None
    postings = 5000.0
    while postings < least:
        for cost, sweep in _cheapest(trials, round(postings), least):
            if cost < least:
                least, best = cost, sweep
        postings *= 2**0.25
    return best


def _cheapest(trials: list["_Trial"], postings: int, least: float) -> Iterator[tuple[float, Sweep]]:
    """Sweeps of so many postings that pass, with ever fewer candidates, and their costs."""
    counts = [
        count for count in _CANDIDATES if postings + count * _CANDIDATE < least and count < postings / 8
    ]
    low, middle, high = 0, len(counts) - 1, len(counts)
    while low < high:  # the widest goes first, since most budgets fail even so
        sweep = Sweep(postings, counts[middle])
        if all(costs := [trial.cost_if_close(sweep) for trial in trials]):
            yield costs[0], sweep
            high = middle
        else:
            low = middle + 1
        middle = (low + high) // 2


class _Trial:
    """Sample queries with their exact results."""

    def __init__(self, index: Index, samples: Texts, relevant: list[list[int]], strictness: float) -> None:
        self.index, self.samples, self.strictness = index, samples, strictness
        self.exact = search(index, samples, None)
        self.chances = chances(self.exact.rows, self.exact.scores, relevant)
        self.exact_costs = samples.totals(index.df[samples.terms]) + len(index.row_of_slot) * _EXACT_SLOT

    def cost_if_close(self, sweep: Sweep) -> float:
        """The mean cost of a query, or 0 if the sweep loses too much."""
        index, ranking = self.index, prune(self.index, self.samples, sweep)
        is_served = ranking.scores[:, -1] > 0
        is_lost = is_served[:, None] & (self.exact.rows[:, :, None] != ranking.rows[:, None]).all(axis=2)
        # The samples may by luck lack the rare query that finds nothing, so the variance allows for one.
        count = max(len(self.samples), _MIN_SAMPLES)
        top, loss = is_lost[:, :10].mean(axis=1), (is_lost * self.chances).sum(axis=1)
        if (
            top.mean() + _TOP_MARGIN * np.sqrt((top.var() + 1 / count) / count) > 1 - _TOP_OVERLAP
            or loss.mean() + _LOSS_MARGIN * np.sqrt(loss.var() / count) > _LOSS * self.strictness
        ):
            return 0
        fixed = sweep.postings + len(index.row_of_slot) * _SWEPT_SLOT + _CALLS
        terms = sweep.finalists * index.lines.size / index.documents
        return fixed + np.mean(
            ranking.candidates * _CANDIDATE + terms * _FINALIST_TERM + ~is_served * self.exact_costs
        )


def _invented(index: Index) -> Texts:
    """Each takes a fifth of the terms of two documents, so that no document matches it whole."""
    rng = np.random.default_rng(0)
    terms, lengths, filled = [], [], np.flatnonzero(np.diff(index.first_line))
    for pair in rng.choice(filled, (2 * _MIN_SAMPLES, 2)):
        both = np.concatenate(
            [index.lines[index.first_line[slot] : index.first_line[slot + 1]] for slot in pair]
        )
        both = both[both < len(index.df)]
        terms.append(rng.permutation(both)[: max(2, len(both) // 5)].astype(np.int64))
        lengths.append(len(terms[-1]))
    return from_numbers(np.concatenate(terms), lengths)
