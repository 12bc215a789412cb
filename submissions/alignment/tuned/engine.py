"""The search: candidates from the fixed vectors and shared words, then a ranker over all the evidence."""

import math
import pickle
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from lexical import Lexical
from neighbours import Neighbours
from pieces import Pieces
from projection import Projection
from ranker import Ranker
from rows import Features, Pool
from task import BLOCK_QUERIES, Corpus, Ranking, Texts, best

CANDIDATES = 30
# In standard deviations over the corpus.
FIRST_STAGE = {"dense": 1.0, "stems": 0.5, "stems_cosine": 0.5}
ENGINE_FILE = "engine.pickle"


@dataclass(frozen=True)
class Candidates:
    rows: np.ndarray
    features: Features
    excluded: list[int]
    # Of every document.
    first_scores: np.ndarray


@dataclass(frozen=True)
class Style:
    """For each document, about 1 if it reads like an answer and -1 if like a query."""

    answers: np.ndarray

    @cached_property
    def asks(self) -> np.ndarray:
        return 1 / (1 + np.exp(4 * self.answers))


@dataclass(frozen=True)
class Evidence:
    """What needs no labels. A part is None where an ablation leaves it out."""

    projections: tuple[Projection, Projection] | None
    lexical: Lexical | None
    pieces: Pieces | None
    neighbours: Neighbours

    def gather(self, corpus: Corpus, queries: Texts, vectors: np.ndarray) -> Iterator[Candidates]:
        """Each query's candidates, in corpus order. `vectors` are the backbone's."""
        dense = self._dense(corpus, vectors)
        for text, excluded in zip(queries.texts, corpus.excluded(queries), strict=True):
            scores = {}
            if self.lexical:
                stems = self.lexical.stems.weigh(text)
                scores = self.lexical.search(stems)
            if self.projections:
                scores["dense"], predicted = next(dense)
            first = np.add.reduce(
                [part * (FIRST_STAGE[name] / _spread(part)) for name, part in scores.items()]
            )
            rows = np.sort(best(first, excluded, CANDIDATES))
            features = {name: part[rows] for name, part in scores.items()}
            if self.projections:
                features["ridge"] = self.projections[1].score(predicted, corpus.vectors, rows)
            if self.lexical and len(rows):
                pool = Pool.of(rows, self.lexical.sentence_starts)
                features |= self.lexical.features(text, stems, pool)
                if self.pieces:
                    features |= self.pieces.features(text, pool)
            yield Candidates(rows, features, excluded, first)

    def with_context(self, candidates: Candidates, style: Style) -> Features:
        """The candidates' features, and those that depend on what the labels taught about style."""
        rows, features = candidates.rows, candidates.features
        context = self.neighbours.features(features, rows, candidates.excluded, style.asks)
        return features | context | {"style": style.answers[rows]}

    def _dense(self, corpus: Corpus, vectors: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each query, its scores of all documents, and the teacher's vector as predicted."""
        assert self.projections
        backward, forward = self.projections
        for start in range(0, len(vectors), BLOCK_QUERIES):
            block = vectors[start : start + BLOCK_QUERIES]
            yield from zip(
                backward.score(backward.carry(block), corpus.vectors), forward.carry(block), strict=True
            )


@dataclass(frozen=True)
class Engine:
    evidence: Evidence
    style: Style
    ranker: Ranker

    def search(self, corpus: Corpus, queries: Texts, vectors: np.ndarray, top_k: int) -> Iterator[Ranking]:
        for candidates in self.evidence.gather(corpus, queries, vectors):
            rows, first = candidates.rows, candidates.first_scores
            if not len(rows):
                yield rows, np.empty(0)
                continue
            ranked = self.ranker.score(self.evidence.with_context(candidates, self.style))
            # The ranker knows nothing of the other documents, so they follow in their first order.
            scores = first.astype(np.float64) - (first.max() - ranked.min() + 1)
            scores[rows] = ranked
            rows = best(scores, candidates.excluded, top_k)
            yield rows, scores[rows]

    def save(self, index: Path) -> None:
        with (index / ENGINE_FILE).open("wb") as file:
            pickle.dump(self, file, protocol=5)

    @classmethod
    def load(cls, index: Path) -> Self:
        with (index / ENGINE_FILE).open("rb") as file:
            return pickle.load(file)


def _spread(scores: np.ndarray) -> float:
    """The standard deviation, at a third of NumPy's cost per call, or 1 where it is 0."""
    centred = scores - scores.sum() / len(scores)
    return math.sqrt(centred @ centred / len(scores)) or 1.0
