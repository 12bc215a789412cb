"""Evidence from the other side: how the query would rank among a document's own nearest neighbours.

A document that is close to everything is close to many queries by accident, and one that has a better
partner in the corpus probably answers that partner.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from rows import Features

NEIGHBOURS = 24
CROWD = 10
# Dense cosines spread about twice as widely as those of TF-IDF.
MIX = {"dense": 0.5, "stems_cosine": 1.0}
RIVAL_SHARPNESS = 15.0
# One near copy of the document counts as several rivals, not as thousands.
MAX_RIVAL_LEAD = 0.3
BLOCK_CELLS = 1 << 23


@dataclass(frozen=True)
class Neighbours:
    rows: np.ndarray
    # Named like the query's scores that they compare with.
    similarities: dict[str, np.ndarray]

    @classmethod
    def fit(cls, spaces: dict[str, Any]) -> Self:
        """`spaces` holds the documents' unit vectors, as NumPy arrays or SciPy matrices."""
        size = next(iter(spaces.values())).shape[0]
        width = min(NEIGHBOURS, size - 1)
        rows = np.empty((size, width), dtype=np.int32)
        similarities = {name: np.empty((size, width), dtype=np.float32) for name in spaces}
        step = max(1, BLOCK_CELLS // size)
        for start in range(0, size, step):
            block = slice(start, start + step)
            scores = {name: _array(vectors @ vectors[block].T).T for name, vectors in spaces.items()}
            mixed = np.ascontiguousarray(sum(MIX[name] * part for name, part in scores.items()))
            np.fill_diagonal(mixed[:, block], -np.inf)
            rows[block] = np.argpartition(-mixed, width)[:, :width]
            for name, part in scores.items():
                similarities[name][block] = np.take_along_axis(part, rows[block], axis=1)
        return cls(rows, similarities)

    def features(self, scores: Features, rows: np.ndarray, excluded: list[int], asks: np.ndarray) -> Features:
        """`asks` says for each document how much it reads like a query, from 0 to 1."""
        neighbours = self.rows[rows]
        # The corpus may hold the query itself, which must not be its own rival.
        present = ~np.isin(neighbours, excluded) if excluded else np.ones(neighbours.shape, dtype=bool)
        features = {}
        lead = np.zeros(neighbours.shape)
        for name, table in self.similarities.items():
            similarities = table[rows] * present
            margins = similarities - scores[name][:, None]
            features[f"{name}_crowd"] = np.sort(similarities)[:, -CROWD:].sum(axis=1)
            features[f"{name}_rank"] = np.log1p((margins > 0).sum(axis=1))
            lead += MIX[name] * margins
        threats = np.exp(RIVAL_SHARPNESS * np.minimum(lead, MAX_RIVAL_LEAD))
        features["rivals"] = np.log1p((threats * present * asks[neighbours]).sum(axis=1))
        return features


def _array(matrix: Any) -> np.ndarray:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
