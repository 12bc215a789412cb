"""Chooses the pruning depth by comparing pruned with exact search on sample queries. It uses no labels."""

from collections.abc import Iterator

import numpy as np
from engine import EXACT, RESULTS, Ranking, search
from index import Index
from pruning import Depth
from queries import Queries, from_numbers

# The share of the exact top 10 that other queries should get, and the margin for chance, in standard errors.
_TOP_OVERLAP, _MARGIN = 0.95, 2.5
# At an NDCG@10 of 0.9, about 15% of queries do not have a relevant document first, and only they can cost
# recall. They are mostly without a clear leader, but stage 1 sees that dimly, so twice as many look wider.
_UNCLEAR_SHARE = 0.3
_WIDENINGS = (2, 3)
# The chance that such a query keeps its relevant document, if that lies at rank r with odds of 1 / r. Those
# odds are on the gloomy side, and even so 7% of 15% is no more than the recall gate allows.
_DEEP_OVERLAP = 0.93
# Invented queries are not the real ones, and a few public queries foretell few hidden ones, of which a
# single miss may break the recall gate.
_INVENTED_OVERLAP, _FEW_SAMPLES_OVERLAP = 0.95, 0.99
_MIN_SAMPLES, _MAX_SAMPLES = 100, 1000


def choose_depth(index: Index, public: Queries | None) -> Depth:
    if public is None or len(public) < _MIN_SAMPLES:
        # Too few to tell how far a leader stands out, so one deep budget serves every query.
        checks = (_invented(index), _INVENTED_OVERLAP), (public, _FEW_SAMPLES_OVERLAP)
        budgets = [_deep_budget(index, samples, overlap) for samples, overlap in checks if samples]
        return Depth(EXACT if EXACT in budgets else max(budgets, default=EXACT))

    samples = public[:_MAX_SAMPLES]
    truth = search(index, samples, Depth(EXACT))
    for budget in _budgets(index, samples):
        leads = search(index, samples, Depth(budget)).leads
        unclear = np.argsort(leads)[: round(len(samples) * _UNCLEAR_SHARE)]
        for widening in _WIDENINGS:
            depth = Depth(budget, widening, float(leads[unclear[-1]]))
            ranking = search(index, samples, depth)
            overlaps = _found(truth, ranking, 10).mean(axis=1)
            if overlaps.mean() - _MARGIN * overlaps.std() / np.sqrt(len(samples)) < _TOP_OVERLAP:
                break
            if _deep_overlaps(truth, ranking)[unclear].mean() >= _DEEP_OVERLAP:
                return depth
    return Depth(EXACT)


def _deep_budget(index: Index, samples: Queries, overlap: float) -> int:
    truth = search(index, samples, Depth(EXACT))
    for budget in _budgets(index, samples):
        if _deep_overlaps(truth, search(index, samples, Depth(budget))).mean() >= overlap:
            return budget
    return EXACT


def _deep_overlaps(truth: Ranking, ranking: Ranking) -> np.ndarray:
    """For each query, the share found of the exact ranks 2 to 100, weighted by 1 / rank."""
    return np.average(_found(truth, ranking, RESULTS)[:, 1:], axis=1, weights=1 / np.arange(2, RESULTS + 1))


def _budgets(index: Index, samples: Queries) -> Iterator[int]:
    """Rising budgets, as long as they promise to be clearly faster than exact search."""
    exact_cost = index.df[samples.terms].sum() / max(1, len(samples)) + index.documents / 2
    budget = 10_000
    while budget < exact_cost / 4:
        yield budget
        budget = int(budget * 1.05)


def _found(truth: Ranking, ranking: Ranking, depth: int) -> np.ndarray:
    """Whether each of the exact top `depth` of each query, if there are so many, is in the ranking's."""
    same = truth.rows[:, :depth, None] == ranking.rows[:, None, :depth]
    return same.any(axis=2) | (truth.scores[:, :depth] == 0)


def _invented(index: Index) -> Queries:
    """Each takes a fifth of the terms of two documents, so that no document matches it whole."""
    rng = np.random.default_rng(0)
    terms, lengths = [np.empty(0, np.int64)], []
    for pair in rng.integers(max(1, index.documents), size=(2 * _MIN_SAMPLES if index.documents else 0, 2)):
        both = np.concatenate(
            [index.lines[index.first_line[row] : index.first_line[row + 1]] for row in pair]
        )
        both = both[both < len(index.df)]
        terms.append(rng.permutation(both)[: max(2, len(both) // 5)])
        lengths.append(len(terms[-1]))
    return from_numbers(np.concatenate(terms), lengths)
