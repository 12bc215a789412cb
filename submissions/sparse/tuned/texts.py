"""Queries or documents as term numbers, all in one array."""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise, starmap

import numpy as np
from arrays import bounds, ranges

_CHUNK_TEXTS = 8192


class Texts:
    """Text i has `terms[bounds[i]:bounds[i + 1]]`, which are distinct."""

    def __init__(self, terms: np.ndarray, lengths: np.ndarray) -> None:
        self.terms, self.lengths, self.bounds = terms, lengths, bounds(lengths)

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, places: np.ndarray | slice) -> "Texts":
        lengths = self.lengths[places]
        return Texts(self.terms[ranges(self.bounds[:-1][places], lengths)], lengths)

    @cached_property
    def owners(self) -> np.ndarray:
        """The text that each of `terms` belongs to."""
        return np.repeat(np.arange(len(self)), self.lengths)

    def spans(self) -> list[slice]:
        return list(starmap(slice, pairwise(self.bounds.tolist())))

    def totals(self, values: np.ndarray) -> np.ndarray:
        """Each text's sum, given a value for each of `terms`."""
        return np.bincount(self.owners, values, len(self))

    def chunks(self, order: np.ndarray | None = None) -> Iterator[tuple[int, "Texts"]]:
        """A few at a time, to bound the memory of working on them, and how many came before."""
        for first in range(0, len(self), _CHUNK_TEXTS):
            places = slice(first, first + _CHUNK_TEXTS)
            yield first, self[places if order is None else order[places]]

    def where(self, kept: np.ndarray) -> "Texts":
        return Texts(self.terms[kept], np.bincount(self.owners[kept], minlength=len(self)))
