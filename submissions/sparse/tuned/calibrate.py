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
_MIN_SAMPLES, _MAX_SAMPLES = 100, 1000


def choose_depth(index: Index, public: Queries | None) -> dict[str, float]:
    """The arguments for `engine.search`."""
    enough = public is not None and len(public) >= _MIN_SAMPLES
    samples = public[:_MAX_SAMPLES] if public is not None and enough else _invented(index)
    truth = rank(index, samples, EXACT)
    # Invented queries say nothing of how far real leaders stand out, so then every query counts as unclear.
    unclear = np.argsort(truth.lead())[: round(len(samples) * (_UNCLEAR_SHARE if enough else 1))]
    deep_budget = EXACT
    for budget in _budgets(index, samples):
        found = _found(truth, unclear, rank(index, samples[unclear], budget), RESULTS)
        if np.average(found[:, 1:], axis=1, weights=1 / np.arange(2, RESULTS + 1)).mean() >= _DEEP_OVERLAP:
            deep_budget = budget
            break

    for budget in _budgets(index, samples):
        if not enough and (deep_budget == EXACT or budget < deep_budget):
            continue
        clear_lead = float(np.quantile(rank(index, samples, budget).lead(), _UNCLEAR_SHARE))
        deeper = deep_budget if deep_budget == EXACT else max(budget, deep_budget)
        overlaps = _found(truth, slice(None), search(index, samples, budget, deeper, clear_lead), 10).mean(
            axis=1
        )
        if overlaps.mean() - _MARGIN * overlaps.std() / np.sqrt(len(samples)) >= _TOP_OVERLAP:
            return {"budget": budget, "deep_budget": deeper, "clear_lead": clear_lead}
    return {"budget": EXACT, "deep_budget": EXACT, "clear_lead": 0}


def _budgets(index: Index, samples: Queries) -> Iterator[int]:
    """Rising budgets, as long as they promise to be clearly faster than exact search."""
    exact_cost = index.df[samples.terms].sum() / max(1, len(samples)) + index.documents / 2
    budget = 10_000
    while budget < exact_cost / 4:
        yield budget
        budget = int(budget * 1.05)


def _found(truth: Ranking, places: np.ndarray | slice, ranking: Ranking, depth: int) -> np.ndarray:
    """Whether each of the exact top `depth` of these queries, if there are so many, is in the ranking's."""
    same = truth.rows[places, :depth, None] == ranking.rows[:, None, :depth]
    return same.any(axis=2) | (truth.scores[places, :depth] == 0)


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
