"""Chooses queries on which exact search passes the gates with a small margin, as the benchmark did."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from searchgrade.errors import GradingError
from searchgrade.harness.quality import means
from searchgrade.terminal import progress_bar

# With the benchmark's gate of 0.89, a split never falls below 0.90 and aims at 0.91.
_NDCG_MARGIN = 0.01


@dataclass(frozen=True)
class Query:
    """`terms` are names, which the corpus need not know. `grades` maps document ids to relevance."""

    query_id: str
    terms: Sequence[str]
    grades: Mapping[str, int]


@dataclass(frozen=True)
class _Graded:
    position: int
    query: Query
    ndcg: float


def quality(grades: Mapping[str, int], ranking: Sequence[str]) -> tuple[float, float]:
    """Return NDCG@10 and Recall@100 of one query's ranked document ids."""
    if not ranking or not grades:
        return 0.0, 0.0
    values = means({"ndcg": "nDCG@10", "recall": "R@100"}, {"q": dict(grades)}, {"q": ranking})
    return values["ndcg"], values["recall"]


def select(
    candidates: Iterable[Query],
    search: Callable[[Sequence[str]], Sequence[str]],
    wanted: int,
    *,
    ndcg_gate: float,
    recall_gate: float,
) -> list[Query]:
    """Return at most the wanted number of queries, in the candidates' order.

    Every kept query has a recall at least halfway from the gate to 1. Those that reach the NDCG floor by
    themselves are easy; the split mixes in as many of the hard ones as its mean can bear.
    """
    ndcg_floor, recall_floor = min(1.0, ndcg_gate + _NDCG_MARGIN), (1 + recall_gate) / 2
    easy: list[_Graded] = []
    hard: list[_Graded] = []
    considered, hard_loss = 0, 0.0
    with progress_bar(desc="Selecting queries", total=wanted) as progress:
        for considered, query in enumerate(candidates, 1):
            ndcg, recall = quality(query.grades, search(query.terms))
            if recall < recall_floor:
                continue
            if ndcg >= ndcg_floor:
                easy.append(_Graded(considered, query, ndcg))
                progress.update(len(easy) <= wanted)
            else:
                hard.append(_Graded(considered, query, ndcg))
                hard_loss += 1 - ndcg
            # Spare hard queries let the split, however small, find some that fit.
            if len(easy) >= wanted and hard_loss >= 1.5 * (1 - ndcg_floor) * wanted + 5:
                break
    if not easy:
        raise GradingError(
            f"Exact search reaches NDCG@10 {ndcg_floor:.3g} and Recall@100 {recall_floor:.3g} on none "
            f"of {considered} generated queries. Ask for more `documents` or `queries`."
        )
    return _mix(easy, hard, wanted, ndcg_floor)


def _mix(easy: list[_Graded], hard: list[_Graded], size: int, floor: float) -> list[Query]:
    """Start from the easy queries, and add or swap in hard ones until the mean is near the floor."""
    kept_easy = easy[:size]
    kept_hard: list[_Graded] = []
    total = sum(graded.ndcg for graded in kept_easy)
    # Taking them as they come, not mildest first, keeps the pool's own spread of ranks.
    for graded in hard:
        count = len(kept_easy) + len(kept_hard)
        full = count == size
        if full and (not kept_easy or total <= (floor + _NDCG_MARGIN) * size):
            break
        trial = total + graded.ndcg - (kept_easy[-1].ndcg if full else 0)
        if trial >= floor * min(count + 1, size):
            total = trial
            kept_hard.append(graded)
            if full:
                kept_easy.pop()
    return [graded.query for graded in sorted(kept_easy + kept_hard, key=lambda graded: graded.position)]
