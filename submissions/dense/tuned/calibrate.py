"""Choose the depth of search from the data: make up queries, and see where their true neighbours turn up."""

import threading

import numpy as np
from corpus import Corpus
from search import Depth, Estimator

QUERIES = 512
RANKS = 8  # deeper than the 3 that are graded, so that a few queries give many neighbours
NOISE = 0.6
# The shares of these neighbours that each stage may lose. Ranks 4 to 8 are harder to find than the graded
# ones, so a real query loses several times less.
LOST_TO_LISTS = 0.003
LOST_TO_CANDIDATES = 0.018
LOST_TO_STOPPING = 0.0005
# Searching less than this would save next to no time, and leave no margin for queries unlike ours.
FEWEST_SCANNED_ROWS, FEWEST_CANDIDATES = 100_000, 300
MOST_CANDIDATES = 4000


class Trial:
    """Made-up queries. They meet every block as it is encoded, so they cost no pass of their own."""

    def __init__(self, corpus: Corpus, mean: np.ndarray, random: np.random.Generator) -> None:
        def some_rows(rows: np.ndarray) -> np.ndarray:
            return np.concatenate([block.copy() for block in corpus.gather(rows)])

        # Real queries lie further from their neighbours than documents do, so blur each with a few others.
        self.sources = random.choice(corpus.rows, QUERIES, replace=False)
        others = sum(some_rows(random.choice(corpus.rows, QUERIES)) - mean for _ in range(9))
        self.queries = some_rows(self.sources) + NOISE * others / 3
        self.rows = np.zeros((QUERIES, RANKS), np.int64)
        self.scores = np.full((QUERIES, RANKS), -np.inf, np.float32)
        self._lock = threading.Lock()

    def meet(self, start: int, block: np.ndarray) -> None:
        scores = self.queries @ block.T
        own = np.flatnonzero((self.sources >= start) & (self.sources < start + len(block)))
        scores[own, self.sources[own] - start] = -np.inf
        with self._lock:
            for query in np.flatnonzero(scores.max(axis=1) > self.scores[:, -1]):
                found = np.flatnonzero(scores[query] > self.scores[query, -1])
                merged = np.concatenate([self.scores[query], scores[query, found]])
                best = np.argsort(-merged)[:RANKS]
                self.scores[query] = merged[best]
                self.rows[query] = np.concatenate([self.rows[query], start + found])[best]

    def depth(self, estimator: Estimator, list_numbers: np.ndarray) -> Depth | None:
        """None if the codes say nothing about this corpus, as when all its rows are zero."""
        list_ranks, ranks, estimates, true_scores = [], [], [], []
        for query, neighbours, scores in zip(self.queries, self.rows, self.scores, strict=True):
            if not query.any():
                continue
            centre_scores = estimator.codebook.centre_scores(estimator.codebook.directions @ query)
            list_ranks.append((centre_scores > centre_scores[list_numbers[neighbours], None]).sum(axis=1))
            rows, estimated = estimator.best(
                query, estimator.list_count, min(MOST_CANDIDATES, len(list_numbers))
            )
            neighbour, rank = np.nonzero(rows == neighbours[:, None])
            ranks.append(np.pad(rank, (0, RANKS - len(rank)), constant_values=len(rows)))
            estimates.append(estimated[rank])
            true_scores.append(estimator.in_own_units(query, scores[neighbour]))
        if not sum(map(len, estimates)):
            return None
        estimate, true_score = np.concatenate(estimates), np.concatenate(true_scores)
        slope = np.cov(estimate, true_score, bias=True)[0, 1] / (true_score.var() + 1e-9)
        fewest_lists = estimator.list_count * min(1, FEWEST_SCANNED_ROWS / len(list_numbers))
        return Depth(
            lists=int(max(fewest_lists, np.quantile(list_ranks, 1 - LOST_TO_LISTS) + 1)),
            candidates=max(FEWEST_CANDIDATES, int(np.quantile(ranks, 1 - LOST_TO_CANDIDATES))),
            slope=float(slope),
            floor=float(np.quantile(estimate - slope * true_score, LOST_TO_STOPPING)),
        )
