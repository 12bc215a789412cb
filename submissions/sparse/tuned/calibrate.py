"""Chooses the pruning depth by comparing pruned with exact search on sample queries. It uses no labels."""

from collections.abc import Iterator

import numpy as np
from engine import EXACT, RESULTS, Ranking, rank, search
from index import Index
from queries import Queries, from_numbers

# The share of the exact top 10 that other queries should get, and the margin for chance, in standard errors.
_TOP_OVERLAP, _MARGIN = 0.95, 3
# At an NDCG@10 of 0.9, about this share of queries do not have a relevant document first. They are mostly
# those without a clear leader, and only they can cost recall, so they are searched deeper.
_UNCLEAR_SHARE = 0.15
# The chance that such a query keeps its relevant document, if that lies at rank r with odds of 1 / r.
_DEEP_OVERLAP = 0.95
# A few public queries foretell few hidden ones, of which a single miss may break the recall gate.
_FEW_SAMPLES_OVERLAP = 0.99
_MIN_SAMPLES, _MAX_SAMPLES = 100, 1000


def choose_depth(index: Index, public: Queries | None) -> dict[str, float]:
    """The arguments for `engine.search`."""
    if public is None or len(public) < _MIN_SAMPLES:
        # Too few to tell how far a leader stands out, so every query counts as unclear.
        checks = (_invented(index), _DEEP_OVERLAP), (public, _FEW_SAMPLES_OVERLAP)
        budgets = [_deep_budget(index, samples, overlap) for samples, overlap in checks if samples]
        budget = EXACT if EXACT in budgets else max(budgets, default=EXACT)
        return {"budget": budget, "deep_budget": budget, "clear_lead": 0}

    samples = public[:_MAX_SAMPLES]
    truth = rank(index, samples, EXACT)
    unclear = np.argsort(truth.lead())[: round(len(samples) * _UNCLEAR_SHARE)]
    deep_budget = _deep_budget(index, samples[unclear], _DEEP_OVERLAP)
    for budget in _budgets(index, samples):
        clear_lead = float(np.quantile(rank(index, samples, budget).lead(), _UNCLEAR_SHARE))
        deeper = deep_budget if deep_budget == EXACT else max(budget, deep_budget)
        overlaps = _found(truth, search(index, samples, budget, deeper, clear_lead), 10).mean(axis=1)
        if overlaps.mean() - _MARGIN * overlaps.std() / np.sqrt(len(samples)) >= _TOP_OVERLAP:
            return {"budget": budget, "deep_budget": deeper, "clear_lead": clear_lead}
    return {"budget": EXACT, "deep_budget": EXACT, "clear_lead": 0}


def _deep_budget(index: Index, samples: Queries, overlap: float) -> int:
    truth = rank(index, samples, EXACT)
    for budget in _budgets(index, samples):
        found = _found(truth, rank(index, samples, budget), RESULTS)
        if np.average(found[:, 1:], axis=1, weights=1 / np.arange(2, RESULTS + 1)).mean() >= overlap:
            return budget
    return EXACT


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
