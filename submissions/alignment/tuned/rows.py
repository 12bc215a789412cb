"""A sparse matrix read a few rows at a time. Importing SciPy would take longer than a hundred queries."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

Features = dict[str, np.ndarray]
"""Named evidence for one query: a number for each of its candidates."""


def expand(starts: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The places from `starts[row]` up to `starts[row + 1]` for all `rows`, and how many each row has."""
    first = starts[rows]
    sizes = starts[rows + 1] - first
    places = (first - sizes.cumsum() + sizes).repeat(sizes)
    places += np.arange(len(places))
    return places, sizes


@dataclass(frozen=True)
class Pool:
    """A query's candidates, and their sentences one after another. Each has at least one."""

    rows: np.ndarray
    sentences: np.ndarray
    # Which candidate owns each sentence, and where each candidate's sentences begin.
    owners: np.ndarray
    leads: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray, sentence_starts: np.ndarray) -> Self:
        sentences, sizes = expand(sentence_starts, rows)
        return cls(rows, sentences, np.arange(len(rows)).repeat(sizes), sizes.cumsum() - sizes)

    def best_sentence(self, scores: np.ndarray) -> np.ndarray:
        return np.maximum.reduceat(scores, self.leads)


@dataclass(frozen=True)
class Rows:
    starts: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    width: int

    @classmethod
    def of(cls, matrix: Any) -> Self:
        """From a SciPy matrix."""
        csr = matrix.tocsr()
        columns, values = csr.indices.astype(np.int32), csr.data.astype(np.float32)
        return cls(csr.indptr.astype(np.int64), columns, values, csr.shape[1])

    def combine(self, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The weighted sum of `rows`, as a dense vector."""
        places, sizes = expand(self.starts, rows)
        return np.bincount(self.columns[places], self.values[places] * weights.repeat(sizes), self.width)

    def find(self, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The entries where `rows` meet the distinct `columns`: their places in the two, and the values."""
        places, sizes = expand(self.starts, rows)
        self._slots[columns] = np.arange(len(columns))
        slots = self._slots.take(self.columns.take(places))
        self._slots[columns] = -1
        (hits,) = (slots >= 0).nonzero()
        return sizes.cumsum().searchsorted(hits, side="right"), slots[hits], self.values[places[hits]]

    @cached_property
    def _slots(self) -> np.ndarray:
        # Kept between queries: there may be millions of columns, and a query sets a few.
        return np.full(self.width, -1, dtype=np.int32)
