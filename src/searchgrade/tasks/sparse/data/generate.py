"""Generates a stand-in for the benchmark's SPLADE terms of MS MARCO.

Terms come from a long-tailed background, from broad topics and from narrow topics within those. The
constants are set so that 1,000,000 documents match the official statistics, and so that pruned search
loses as much as it should; `benchmarks/sparse_bands.py` checks both.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from searchgrade.store.private import Key
from searchgrade.tasks.sparse.data.layout import Corpus, ExactSearch, write_corpus, write_split
from searchgrade.tasks.sparse.data.selection import Query, select
from searchgrade.terminal import progress_bar

VOCABULARY = 27_647
NDCG_GATE, RECALL_GATE = 0.89, 0.99

_BROAD_TERMS, _NARROW_TERMS = 1_500, 100
_DOCUMENTS_PER_NARROW_TOPIC = 40
# The shift and exponent of a Zipf law over the vocabulary, for topics' terms.
_TOPIC_LAW = (200, 0.7)
_CHUNK_DOCUMENTS = 10_000
_CANDIDATES_PER_QUERY = 20


@dataclass(frozen=True)
class Shape:
    """What the benchmarks vary. The defaults give `demo` and `full`."""

    broad_topics: int = 200
    background_law: tuple[float, float] = (42, 1.17)
    """The shift and exponent of a Zipf law over the vocabulary."""
    document_mix: tuple[float, ...] = (0.46, 0.24, 0.2, 0.1)
    """Shares of draws from: the background, the broad topic, the narrow topic, and a second narrow topic."""
    query_mix: tuple[float, ...] = (0.52, 0.265, 0.215, 0.0)
    document_draws: tuple[float, float] = (134, 14)
    """The mean and the shape of a gamma distribution."""
    query_draws: tuple[float, float] = (47.6, 7)
    copied_share: tuple[float, float] = (6, 14)
    """The Beta distribution of the share of a query that is copied from its relevant document."""


class Generator:
    """The corpus of one seed, and any number of splits for it. Equal arguments give equal bytes."""

    def __init__(self, documents: int, seed: int, shape: Shape) -> None:
        rng, self._shape = np.random.default_rng(seed), shape
        self._topics = _Topics(rng, documents, shape)
        self._subjects = self._topics.choose(rng, documents)
        self._corpus = _corpus(rng, self._topics, self._subjects, shape)
        self._search = ExactSearch(self._corpus)

    def write_corpus(self, folder: Path) -> None:
        write_corpus(folder, self._corpus, self._search)

    def write_split(self, folder: Path, queries: int, key: Key) -> None:
        """Write a split. The key alone decides which queries these are."""
        candidates = (self._query(key, number) for number in range(_CANDIDATES_PER_QUERY * queries))
        gates = {"ndcg_gate": NDCG_GATE, "recall_gate": RECALL_GATE}
        write_split(folder, select(candidates, self._search, queries, **gates))

    def _query(self, key: Key, number: int) -> Query:
        """Copy some terms of one document, common or rare alike, and draw the rest on its subject."""
        rng, corpus, shape = np.random.default_rng(key.number("query", number)), self._corpus, self._shape
        row, (length,) = int(rng.integers(len(self._subjects))), _lengths(rng, *shape.query_draws, 1)
        own = corpus.terms[corpus.offsets[row] : corpus.offsets[row + 1]]
        copied = rng.permutation(own)[: rng.binomial(length, rng.beta(*shape.copied_share))]
        drawn = self._topics.draw(
            rng, self._subjects[[row]], np.array([length - len(copied)]), shape.query_mix
        )
        terms = sorted(corpus.term_names[term] for term in np.union1d(copied, drawn))
        return Query(f"q_{key.hex('id', number)[:24]}", terms, {corpus.doc_ids[row]: 1})


class _Zipf:
    """Ranks below `size`, with probability proportional to (rank + shift) ** -exponent."""

    def __init__(self, size: int, shift: float, exponent: float) -> None:
        cumulative = np.cumsum((np.arange(size) + float(shift)) ** -exponent)
        # A table of quantiles is many times faster to draw from than a search of the distribution.
        steps = 64 * size
        quantiles = (np.arange(steps) + 0.5) / steps * cumulative[-1]
        self.table = np.searchsorted(cumulative, quantiles).astype(np.int32)

    def __call__(self, rng: np.random.Generator, shape: int | tuple[int, int]) -> np.ndarray:
        return self.table[rng.integers(len(self.table), size=shape)]


class _Topics:
    """Each topic is a list of terms, of which the first are drawn most often."""

    def __init__(self, rng: np.random.Generator, documents: int, shape: Shape) -> None:
        count = max(1, documents // _DOCUMENTS_PER_NARROW_TOPIC)
        self.background = _Zipf(VOCABULARY, *shape.background_law)
        self.broad_rank = _Zipf(_BROAD_TERMS, 10, 1.0)
        self.narrow_rank = _Zipf(_NARROW_TERMS, 6, 1.0)
        # Term numbers set the order within a document, which must not reveal their frequency.
        self.shuffled = rng.permutation(VOCABULARY)
        self.choose = _Zipf(count, count / 20, 0.8)
        topical = _Zipf(VOCABULARY, *_TOPIC_LAW)
        self.broad = topical(rng, (shape.broad_topics, _BROAD_TERMS))
        self.parent = rng.integers(shape.broad_topics, size=count)
        size = count, _NARROW_TERMS
        inherited = self.broad[self.parent[:, None], rng.integers(_BROAD_TERMS, size=size)]
        self.narrow = np.where(rng.random(size) < 0.5, inherited, topical(rng, size))

    def draw(
        self, rng: np.random.Generator, subjects: np.ndarray, draws: np.ndarray, mix: tuple[float, ...]
    ) -> np.ndarray:
        """Return about `draws` terms for a text on each subject, as sorted, distinct `text * VOCABULARY +
        term`.
        """
        # Texts differ in how closely they keep to their subject.
        shares = rng.gamma(20 * np.array(mix), size=(len(subjects), len(mix)))
        counts = rng.multinomial(draws, shares / shares.sum(axis=1, keepdims=True))
        plain, broad, narrow, aside = (np.repeat(np.arange(len(subjects)), count) for count in counts.T)
        # With a second, unrelated subject, no grouping of the documents keeps every topic together.
        asides = self.choose(rng, len(subjects))
        terms = [
            self.background(rng, len(plain)),
            self.broad[self.parent[subjects][broad], self.broad_rank(rng, len(broad))],
            self.narrow[subjects[narrow], self.narrow_rank(rng, len(narrow))],
            self.narrow[asides[aside], self.narrow_rank(rng, len(aside))],
        ]
        texts = np.concatenate([plain, broad, narrow, aside])
        keys = np.sort(texts * VOCABULARY + self.shuffled[np.concatenate(terms)])
        return keys[np.diff(keys, prepend=-1) > 0]


def _corpus(rng: np.random.Generator, topics: _Topics, subjects: np.ndarray, shape: Shape) -> Corpus:
    draws = _lengths(rng, *shape.document_draws, len(subjects))
    terms = np.empty(draws.sum(), np.uint16)
    offsets = np.zeros(len(subjects) + 1, np.int64)
    names = sorted(opaque_ids(rng, "t", VOCABULARY))
    for first in progress_bar(range(0, len(subjects), _CHUNK_DOCUMENTS), "Drawing documents"):
        rows = slice(first, first + _CHUNK_DOCUMENTS)
        texts, drawn = np.divmod(
            topics.draw(rng, subjects[rows], draws[rows], shape.document_mix), VOCABULARY
        )
        offsets[1:][rows] = offsets[first] + np.cumsum(np.bincount(texts, minlength=len(draws[rows])))
        terms[offsets[first] : offsets[first] + len(drawn)] = drawn
    return Corpus(opaque_ids(rng, "d", len(subjects)), names, offsets, terms[: offsets[-1]])


def _lengths(rng: np.random.Generator, mean: float, shape: float, count: int) -> np.ndarray:
    return np.ceil(rng.gamma(shape, mean / shape, count)).astype(np.int64)


def opaque_ids(rng: np.random.Generator, prefix: str, count: int) -> list[str]:
    digits = rng.bytes(12 * count).hex()
    return [f"{prefix}_{digits[start : start + 24]}" for start in range(0, len(digits), 24)]
