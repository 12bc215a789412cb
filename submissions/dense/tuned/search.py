"""Search: scan the codes of the nearest lists, then score the best candidates exactly, from disk."""

import json
import os
from collections.abc import Iterable
from dataclasses import dataclass

import lists
import numpy as np
from codebook import Codebook
from corpus import Corpus

FIRST_BATCH = 48
# Codes shrink the residuals that they stand for. Unless the centres' scores shrink alike, the best lists
# crowd out true neighbours in the others.
CENTRE_WEIGHT = 0.85
TUNED_FOR_K = 3

Ranking = tuple[np.ndarray, np.ndarray]  # rows and their scores, best first


@dataclass(frozen=True)
class Depth:
    """How far to search. A row whose true score is s is taken to have an estimate above slope * s + floor."""

    lists: int
    candidates: int
    slope: float
    floor: float


class Estimator:
    """Scores rows by their codes. Estimates are for the unit query, in the codebook's centred units."""

    def __init__(self, folder: str) -> None:
        self.codebook = Codebook.load(folder)
        self.index = lists.load(folder, self.codebook)
        self.list_count = len(self.codebook.centres)

    def best(self, query: np.ndarray, list_count: int, count: int) -> Ranking:
        coordinates = self.codebook.directions @ (query / np.linalg.norm(query))
        scores = self.codebook.centre_scores(coordinates)
        nearest = np.argsort(-scores)[None, :list_count]
        self.index.nprobe = nearest.shape[1]
        estimates, rows = self.index.search_preassigned(
            self.codebook.spread(coordinates[None]), count, nearest, CENTRE_WEIGHT * scores[nearest]
        )
        return rows[rows >= 0], estimates[rows >= 0]

    def in_own_units(self, query: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return (scores - query @ self.codebook.mean) / (self.codebook.scale * np.linalg.norm(query))


class Searcher:
    def __init__(self, folder: str) -> None:
        with open(os.path.join(folder, "index.json")) as file:
            manifest = json.load(file)
        self.corpus = Corpus(**manifest["corpus"], offsets=np.load(os.path.join(folder, "line_offsets.npy")))
        self.depth = manifest["depth"] and Depth(**manifest["depth"])
        if self.depth:
            self.estimator = Estimator(folder)

    def search(self, query: np.ndarray, k: int) -> Ranking:
        k = min(k, self.corpus.rows)
        if not query.any():
            return np.arange(k), np.zeros(k)
        if self.depth:
            effort = max(1.0, k / TUNED_FOR_K) ** 0.5
            while (count := int(effort * self.depth.candidates) + k) <= self.corpus.rows:
                if ranking := self._search_codes(query, k, int(effort * self.depth.lists), count):
                    return ranking
                effort *= 4
        scores = _score(map(self.corpus.block, self.corpus.block_starts()), query)
        best = np.argsort(-scores, kind="stable")[:k]
        return best, scores[best]

    def _search_codes(self, query: np.ndarray, k: int, list_count: int, count: int) -> Ranking | None:
        """None if the candidates cannot settle the answer."""
        rows, estimates = self.estimator.best(query, list_count, count)
        if len(rows) < k:
            return None
        # Read in growing batches, until no candidate that is left could plausibly beat the k-th best.
        scores = np.empty(0, np.float32)
        end = min(len(rows), FIRST_BATCH + k)
        while end > len(scores):
            scores = np.concatenate([scores, _score(self.corpus.gather(rows[len(scores) : end]), query)])
            best = np.lexsort((rows[:end], -scores))[:k]
            bar = self.depth.slope * self.estimator.in_own_units(query, scores[best])[-1] + self.depth.floor
            # A copy of a winner has the winner's estimate, and wins the tie if it comes first in the corpus.
            end = min(4 * end, int(np.count_nonzero(estimates >= min(bar, estimates[best].min()))))
        if len(rows) == count and estimates[best].min() == estimates[-1]:
            return None  # the candidates end among a winner's copies
        return rows[best], scores[best]


def _score(blocks: Iterable[np.ndarray], query: np.ndarray) -> np.ndarray:
    # Unlike a matrix product, einsum gives equal rows equal scores wherever they lie.
    return np.concatenate([np.einsum("ij,j->i", block, query) for block in blocks])
