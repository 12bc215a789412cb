"""A sparse matrix read a few rows at a time. SciPy would do, but importing it takes longer than 100 queries."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

Features = dict[str, np.ndarray]
"""Named evidence for one query: a number for each of its candidates."""


def expand(starts: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The places from `starts[row]` to `starts[row + 1]` for all `rows`, and which of `rows` owns each."""
    first = starts[rows]
    sizes = starts[rows + 1] - first
    owners = np.arange(len(rows)).repeat(sizes)
    return np.arange(len(owners)) + (first - sizes.cumsum() + sizes).repeat(sizes), owners


def group_max(values: np.ndarray, owners: np.ndarray, groups: int) -> np.ndarray:
    """The greatest of each owner's `values`, which are not negative; 0 for an owner of none."""
    greatest = np.zeros(groups, dtype=values.dtype)
    np.maximum.at(greatest, owners, values)
    return greatest


@dataclass(frozen=True)
class Rows:
    starts: np.ndarray
    columns: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, matrix: Any) -> Self:
        """From a SciPy matrix."""
        csr = matrix.tocsr()
        return cls(csr.indptr.astype(np.int64), csr.indices.astype(np.int32), csr.data.astype(np.float32))

    def dot(self, rows: np.ndarray, vector: np.ndarray) -> np.ndarray:
        """The inner product of each of `rows` with a dense vector."""
        places, owners = expand(self.starts, rows)
        return np.bincount(owners, self.values[places] * vector.take(self.columns[places]), len(rows))

    def combine(self, rows: np.ndarray, weights: np.ndarray, width: int) -> np.ndarray:
        """The weighted sum of `rows`, as a dense vector."""
        places, owners = expand(self.starts, rows)
        return np.bincount(self.columns[places], self.values[places] * weights[owners], width)
