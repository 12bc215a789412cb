"""Evidence from the fixed vectors: the backbone's query vector, carried into their space in two ways."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from linear_map import LinearMap
from task import unit

# The map back runs from many dimensions to few and is only applied to the rows that fitted it.
BACK_ALPHA = 0.02
# Halfway to whitening: the directions that the whole corpus shares count less, and noise does not take over.
WHITENING_POWER = 0.25
WHITENING_FLOOR = 0.1


@dataclass(frozen=True)
class Projection:
    """The cosine of `(query - query_mean) @ first` with `(fixed - fixed_mean) @ second.T`.

    Both matrices are applied to the query, so the search is an inner product with the fixed vectors as they
    are. All that is kept of a document is the length to divide by.
    """

    query_mean: np.ndarray
    first: np.ndarray
    second: np.ndarray | None
    fixed_mean: np.ndarray
    lengths: np.ndarray

    @classmethod
    def forward(cls, encoded: np.ndarray, fixed: np.ndarray) -> Self:
        """Predicts the teacher's vector, as the baseline does, and compares there."""
        ridge = LinearMap.fit(encoded, fixed)
        return cls(
            ridge.source_mean, ridge.weights, None, ridge.target_mean, _lengths(fixed - ridge.target_mean)
        )

    @classmethod
    def backward(cls, encoded: np.ndarray, fixed: np.ndarray) -> Self:
        """Compares only what the backbone can see: the part of a fixed vector that predicts its own."""
        ridge = LinearMap.fit(fixed, encoded, BACK_ALPHA * float(np.square(_lengths(fixed)).mean()))
        centred = (encoded - ridge.target_mean).astype(np.float64)
        variances, directions = np.linalg.eigh(centred.T @ centred)
        relative = variances.clip(0) / max(variances.mean(), 1e-12)
        whitening = (directions / (relative + WHITENING_FLOOR) ** WHITENING_POWER).astype(np.float32)
        second = (ridge.weights @ whitening).T
        lengths = _lengths((fixed - ridge.source_mean) @ second.T)
        return cls(ridge.target_mean, whitening, second, ridge.source_mean, lengths)

    def carry(self, queries: np.ndarray) -> np.ndarray:
        vectors = unit((queries - self.query_mean) @ self.first)
        return vectors if self.second is None else vectors @ self.second

    def score(
        self, carried: np.ndarray, fixed: np.ndarray, rows: np.ndarray | slice = slice(None)
    ) -> np.ndarray:
        return (carried @ fixed[rows].T - (carried @ self.fixed_mean)[..., None]) / self.lengths[rows]

    def documents(self, fixed: np.ndarray) -> np.ndarray:
        """Unit vectors whose inner products compare documents as `score` compares a query with them."""
        centred = fixed - self.fixed_mean
        return unit(centred if self.second is None else centred @ self.second.T)


def _lengths(vectors: np.ndarray) -> np.ndarray:
    return np.maximum(np.linalg.norm(vectors, axis=1), 1e-6)
