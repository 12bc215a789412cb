"""A linear ranker: a softmax over each query's candidates, drawn towards weights that need no labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from rows import Features

# In standard deviations of each feature; the rest start at 0. Meaning and wording count about the same.
PRIOR = {
    "dense": 1.0,
    "ridge": 0.3,
    "grams": 0.3,
    "grams_sentence": 0.3,
    "stems_sentence": 0.2,
    "pairs_sentence": 0.3,
    "pieces": 0.8,
    "pieces_sentence": 0.4,
    "length": -0.2,
}
# The labels choose how firmly the prior holds: where they agree with it, fitting them only adds noise.
PRECISIONS = (5.0, 15.0, 50.0, 150.0)
MIN_SPREAD = 1e-3
NEWTON_STEPS = 50


@dataclass(frozen=True)
class Ranker:
    weights: dict[str, float]

    @classmethod
    def fit(cls, features: Sequence[Features], relevant: Sequence[np.ndarray]) -> Self:
        """`relevant` marks each query's right candidates. A query with none only shows the scales."""
        if not features:
            return cls(PRIOR)
        names = list(features[0])
        tables = [np.column_stack([query[name] for name in names]).astype(np.float64) for query in features]
        tables = [table - table.mean(axis=0) for table in tables]
        spreads = np.maximum(np.concatenate(tables).std(axis=0), MIN_SPREAD)
        examples = [
            (table / spreads, marks / marks.sum())
            for table, marks in zip(tables, relevant, strict=True)
            if marks.any()
        ]
        prior = np.array([PRIOR.get(name, 0.0) for name in names])
        fits = [_most_probable(examples, prior, precision) for precision in PRECISIONS]
        weights, _ = max(fits, key=lambda fit: fit[1])
        return cls(dict(zip(names, (weights / spreads).tolist(), strict=True)))

    def score(self, features: Features) -> np.ndarray:
        weights = np.array([self.weights.get(name, 0.0) for name in features])
        return (np.array(list(features.values())) * weights[:, None]).sum(axis=0)


def _most_probable(
    examples: list[tuple[np.ndarray, np.ndarray]], prior: np.ndarray, precision: float
) -> tuple[np.ndarray, float]:
    """The weights by Newton's method, and the labels' log likelihood under this prior, by Laplace's."""
    weights = np.zeros_like(prior)
    for _ in range(NEWTON_STEPS):
        loss = precision * np.square(weights - prior).sum() / 2
        gradient = precision * (weights - prior)
        hessian = precision * np.eye(len(prior))
        for table, target in examples:
            scores = table @ weights
            log_chances = scores - np.logaddexp.reduce(scores)
            chances = np.exp(log_chances)
            loss -= target @ log_chances
            gradient += (chances - target) @ table
            centred = table - chances @ table
            hessian += (centred.T * chances) @ centred
        step = np.linalg.solve(hessian, gradient)
        size = float(np.linalg.norm(step))
        # Far from the optimum a whole step overshoots, as the softmax saturates.
        weights -= step / max(1.0, 2 * size)
        if size < 1e-8:
            break
    return weights, float(-loss - np.linalg.slogdet(hessian / precision).logabsdet / 2)
