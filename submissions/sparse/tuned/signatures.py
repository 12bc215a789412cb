"""Estimates what the commonest terms add to a score, from one bit for each of them in each document."""

import numpy as np
from texts import Texts

WORDS = 16
_TERMS = 64 * WORDS


def sign(texts: Texts) -> np.ndarray:
    bits = np.zeros((len(texts), _TERMS + 1), bool)
    bits[texts.owners, np.minimum(texts.terms, _TERMS)] = True
    return np.packbits(bits[:, :-1], axis=1, bitorder="little").view(np.uint64)


class Estimator:
    """`weights` has a value for each of the queries' terms."""

    def __init__(self, queries: Texts, weights: np.ndarray) -> None:
        self.masks, signed = sign(queries), queries.terms < _TERMS
        # Terms that share a word are about equally common, so one weight serves for all its bits.
        words = queries.owners[signed] * WORDS + queries.terms[signed] // 64
        totals = np.bincount(words, weights[signed], self.masks.size).reshape(self.masks.shape)
        self.word_weights = (totals / np.maximum(1, np.bitwise_count(self.masks))).astype(np.float32)

    def __call__(self, place: int, signatures: np.ndarray, slots: np.ndarray) -> np.ndarray:
        """What the terms of one query add for each of these slots."""
        shared = signatures.take(slots, axis=0)
        shared &= self.masks[place]
        return np.bitwise_count(shared).astype(np.float32).dot(self.word_weights[place])
