"""Generated vectors that are as hard to search as real embeddings.

A vector is a small topic, which lies under several overlapping broad ones, plus noise. It is shaped by a
power-law spectrum, shifted by a common offset, rotated and normalised. The constants were fitted to real
embeddings; benchmarks/dense_hardness.py prints the comparison.
"""

import hashlib
import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from searchgrade.errors import GradingError
from searchgrade.store.private import Key
from searchgrade.tasks.dense.data import layout
from searchgrade.tasks.dense.data.layout import RELEVANT_RANK
from searchgrade.terminal import progress_bar

BROAD_TOPICS_PER_DIMENSION = 0.375  # a fixed number would crowd long vectors into a few directions
BROAD_SHARES = (0.19, 0.18, 0.17, 0.16, 0.12)  # of a topic's variance, for each broad topic above it
POOL_ROWS = 2048
BLOCK_VALUES = 1 << 20


@dataclass(frozen=True)
class Shape:
    """What the benchmarks vary. The defaults give `demo` and `full`."""

    rows_per_topic: int = 8
    broad_topics: int | None = None
    """None means in proportion to the dimension."""
    topic_size_spread: float = 1.0
    """The sigma of a log-normal: most topics are tiny, and a few are crowded."""
    spectrum_power: float = 0.49
    document_focus: tuple[float, float] = (0.30, 0.56)
    """The range of the share of a vector's variance that is its topic's."""
    query_focus: tuple[float, float] = (0.225, 0.525)
    offset_length: float = 0.3


FITTED = Shape()


def generate_corpus(folder: Path, *, rows: int, dimension: int, seed: int, shape: Shape = FITTED) -> None:
    if rows < RELEVANT_RANK or dimension < 2:
        raise GradingError(
            f"Cannot generate {rows} x {dimension} vectors. Ask for at least {RELEVANT_RANK} x 2."
        )
    blocks = _Topics(rows, dimension, seed, shape).draw(
        rows, shape.document_focus, _stream(seed, "documents")
    )
    layout.write_corpus(folder, islice(_doc_ids(seed), rows), _with_progress(blocks, rows))


def generate_split(
    corpus_folder: Path, folder: Path, *, queries: int, seed: int, key: Key, shape: Shape = FITTED
) -> None:
    """Write queries for a corpus that was generated with this seed. The key alone decides which."""
    if queries < 1:
        raise GradingError(f"Cannot generate {queries} queries. Ask for 1 or more.")
    topics = _Topics(*layout.corpus_shape(corpus_folder), seed, shape)
    # Each query has a stream of its own, so that it tells nothing of the next.
    streams = (np.random.default_rng(key.number("query", number)) for number in range(queries))
    vectors = np.concatenate([next(topics.draw(1, shape.query_focus, stream)) for stream in streams])
    rows = layout.exact_top(corpus_folder, vectors, RELEVANT_RANK)[:, -1]
    relevant = [[doc_id] for doc_id in layout.doc_ids_at(corpus_folder, rows.tolist())]
    query_ids = [f"q_{key.hex('id', number)[:32]}" for number in range(queries)]
    layout.write_split(folder, query_ids, vectors, relevant)


class _Topics:
    """The distribution that documents and queries are drawn from."""

    def __init__(self, rows: int, dimension: int, seed: int, shape: Shape) -> None:
        random = _stream(seed, "topics")
        count = -(-rows // shape.rows_per_topic)
        sizes = random.lognormal(sigma=shape.topic_size_spread, size=count)
        self.cumulative_size = np.cumsum(sizes)
        broad_count = shape.broad_topics or math.ceil(BROAD_TOPICS_PER_DIMENSION * dimension)
        self.parents = random.integers(broad_count, size=(count, len(BROAD_SHARES)), dtype=np.int16)
        self.broad = random.standard_normal((broad_count, dimension), np.float32)
        # A direction for every topic would take memory in proportion to the corpus. A pooled direction
        # times a pooled pattern of signs is as good: any two such products are uncorrelated.
        self.directions = random.standard_normal((POOL_ROWS, dimension), np.float32)
        self.signs = random.choice(np.array([-1, 1], np.float32), (-(-count // POOL_ROWS), dimension))
        rotation = np.linalg.qr(random.standard_normal((dimension, dimension))).Q
        self.mixing = (np.sqrt(_spectrum(dimension, shape.spectrum_power))[:, None] * rotation).astype(
            np.float32
        )
        offset = random.standard_normal(dimension, np.float32)
        self.offset = offset * (shape.offset_length / np.linalg.norm(offset))

    def draw(
        self, rows: int, focus: tuple[float, float], random: np.random.Generator
    ) -> Iterator[np.ndarray]:
        """Yield blocks of unit vectors.

        Each row picks its topic by itself, so the order of rows says nothing.
        """
        step = max(1, BLOCK_VALUES // len(self.offset))
        for start in range(0, rows, step):
            size = min(step, rows - start)
            topics = np.searchsorted(self.cumulative_size, random.uniform(0, self.cumulative_size[-1], size))
            share = random.uniform(*focus, (size, 1)).astype(np.float32)
            latent = random.standard_normal((size, len(self.offset)), np.float32)
            latent *= np.sqrt(1 - share)
            latent += np.sqrt(share) * self._centres(topics)
            block = latent @ self.mixing
            block += self.offset
            block /= np.sqrt(np.einsum("ij,ij->i", block, block))[:, None]
            yield block

    def _centres(self, topics: np.ndarray) -> np.ndarray:
        centres = self.directions[topics % POOL_ROWS]
        centres *= self.signs[topics // POOL_ROWS]
        centres *= (1 - sum(BROAD_SHARES)) ** 0.5
        for parents, share in zip(self.parents[topics].T, BROAD_SHARES, strict=True):
            centres += share**0.5 * self.broad[parents]
        return centres


def _spectrum(dimension: int, power: float) -> np.ndarray:
    """Return the share of the variance in each principal direction: a power law whose tail is cut off."""
    position = (np.arange(dimension) + 0.5) / dimension
    variance = (position + 0.005) ** -power * np.exp(-((position / 0.66) ** 2.6))
    return variance / variance.sum()


def _key(seed: int, purpose: str) -> bytes:
    """Return the key of one random stream.

    NumPy's generators and their seeding can be run backwards. A hash keeps each stream to itself.
    """
    return hashlib.sha256(f"dense/{purpose}/{seed}".encode()).digest()


def _stream(seed: int, purpose: str) -> np.random.Generator:
    return np.random.default_rng(int.from_bytes(_key(seed, purpose)))


def _doc_ids(seed: int) -> Iterator[str]:
    """Yield endless opaque ids of 24 to 42 hex digits, which makes lines as long as the official ones."""
    digest = _key(seed, "documents/ids")
    key = digest
    while True:
        digest = hashlib.blake2s(key + digest).digest()
        yield f"d_{digest.hex()[: 24 + digest[-1] % 19]}"


def _with_progress(blocks: Iterator[np.ndarray], rows: int) -> Iterator[np.ndarray]:
    with progress_bar(total=rows, desc="generating vectors", unit="row", unit_scale=True) as progress:
        for block in blocks:
            yield block
            progress.update(len(block))
