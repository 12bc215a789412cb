"""What turns a vector into a list number and a short code, and a query into the terms to scan them with."""

import os
from dataclasses import dataclass

import faiss
import numpy as np

SLOT = 8  # the most directions that share one 4-bit code
HALF_PRECISION = ("directions", "centres")


@dataclass(frozen=True)
class Codebook:
    """A vector is mean + scale * (its list's centre + its words), along the principal directions."""

    mean: np.ndarray
    scale: np.ndarray
    directions: np.ndarray  # one a row, strongest first
    centres: np.ndarray  # one a list, along the leading directions only
    slots: np.ndarray  # (codes, SLOT): each code's directions; -1 pads, since FAISS wants equal widths
    words: np.ndarray  # (codes, 16, SLOT)

    def spread(self, coordinates: np.ndarray) -> np.ndarray:
        """Rows of coordinates, laid out as FAISS's product quantizer takes them."""
        slots = self.slots.ravel()
        spread = coordinates.take(slots, axis=1)
        spread *= slots >= 0
        return spread

    def centre_scores(self, coordinates: np.ndarray) -> np.ndarray:
        return self.centres @ coordinates[: self.centres.shape[1]]

    def empty_index(self, kind: type) -> faiss.IndexIVF:
        """An IndexIVFPQ or IndexIVFPQFastScan. We choose the lists ourselves, so its quantizer is idle."""
        width = self.slots.size
        index = kind(
            faiss.IndexFlatIP(width), width, len(self.centres), len(self.slots), 4, faiss.METRIC_INNER_PRODUCT
        )
        faiss.copy_array_to_vector(self.words.ravel(), index.pq.centroids)
        index.by_residual = index.is_trained = True
        return index

    def save(self, folder: str) -> None:
        for name, array in vars(self).items():
            np.save(os.path.join(folder, name), array.astype(np.float16) if name in HALF_PRECISION else array)

    @classmethod
    def load(cls, folder: str) -> "Codebook":
        arrays = {name: np.load(os.path.join(folder, f"{name}.npy")) for name in cls.__annotations__}
        return cls(**arrays | {name: arrays[name].astype(np.float32) for name in HALF_PRECISION})
