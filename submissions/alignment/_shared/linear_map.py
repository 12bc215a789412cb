"""An affine map from the backbone's space to that of the fixed vectors, fitted by ridge regression."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Self

import numpy as np


@dataclass(frozen=True)
class LinearMap:
    weights: np.ndarray
    source_mean: np.ndarray
    target_mean: np.ndarray

    @classmethod
    def fit(cls, source: np.ndarray, target: np.ndarray, alpha: float = 1.0) -> Self:
        """Solved in float64 and kept in float32. `alpha` weighs against sums over the rows, not means."""
        source, target = source.astype(np.float64), target.astype(np.float64)
        source_mean, target_mean = source.mean(axis=0), target.mean(axis=0)
        source -= source_mean
        target -= target_mean
        weights = np.linalg.solve(source.T @ source + alpha * np.eye(source.shape[1]), source.T @ target)
        return cls(*(array.astype(np.float32) for array in (weights, source_mean, target_mean)))

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        return (vectors - self.source_mean) @ self.weights + self.target_mean

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for field in fields(self):
            np.save(folder / f"{field.name}.npy", getattr(self, field.name))

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(*(np.load(folder / f"{field.name}.npy") for field in fields(cls)))
