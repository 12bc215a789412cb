"""Fit a codebook to a sample of the corpus, with the longest codes that the budget allows."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import faiss
import lists
import numpy as np
from codebook import SLOT, Codebook
from corpus import Corpus

MOST_LISTS = 1024  # more would speed up the scan a little, and slow down the build a lot
MOST_CODES = 192  # more only slow down the scan, and FastScan's 16-bit sums lose precision
LIST_DIRECTIONS = 256
ROWS_PER_LIST = 48  # to train on
DIRECTION_ROWS = 32_768
WORD_ROWS = 8_192
# The share of a Gaussian's variance that 16 words leave unexplained, in 1 to SLOT dimensions.
DISTORTION = (0.01, 0.11, 0.24, 0.34, 0.43, 0.50, 0.55, 0.60)

Sample = Callable[[int], Iterator[np.ndarray]]


def train(corpus: Corpus, budget_bytes: int, random: np.random.Generator) -> Codebook:
    def sample(count: int) -> Iterator[np.ndarray]:
        return corpus.gather(np.sort(random.choice(corpus.rows, min(count, corpus.rows), replace=False)))

    mean = np.mean([block.mean(axis=0) for block in sample(WORD_ROWS)], axis=0)
    scale = np.sqrt(np.mean([block.var(axis=0).sum() for block in sample(WORD_ROWS)])) or np.float32(1)

    def centred(count: int) -> Iterator[np.ndarray]:
        return ((block - mean) / scale for block in sample(count))

    def projected(count: int, onto: np.ndarray) -> np.ndarray:
        return np.concatenate([block @ onto.T for block in centred(count)])

    directions = _as_stored(_principal_directions(centred, corpus.dimension, random))
    list_count = min(MOST_LISTS, round(corpus.rows**0.5))
    leading = projected(ROWS_PER_LIST * list_count, directions[:LIST_DIRECTIONS])
    centres = _as_stored(_k_means(leading, list_count))
    del leading

    coordinates = projected(WORD_ROWS, directions)
    # An error along a direction does harm as far as queries vary along it; documents stand in for them.
    query_variance = coordinates.var(axis=0)
    subtract_centres(coordinates, centres)
    slots = _fit_budget(query_variance * coordinates.var(axis=0), corpus, centres, budget_bytes)
    used = max(slots.max() + 1, centres.shape[1])
    codebook = Codebook(mean, np.asarray(scale), directions[:used], centres, slots, np.empty(0))
    residuals = codebook.spread(coordinates).reshape(len(coordinates), -1, SLOT)
    faiss.omp_set_num_threads(1)  # these problems are too small to share
    return replace(codebook, words=np.array([_k_means(part, 16) for part in residuals.swapaxes(0, 1)]))


def subtract_centres(coordinates: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Turn coordinates into residuals, in place, and return the numbers of the nearest centres."""
    leading = coordinates[:, : centres.shape[1]]
    closeness = leading @ centres.T
    closeness -= np.einsum("ij,ij->i", centres, centres) / 2
    numbers = closeness.argmax(axis=1)
    leading -= centres[numbers]
    return numbers


def _principal_directions(centred: Sample, dimension: int, random: np.random.Generator) -> np.ndarray:
    # Long vectors' covariance would not fit in memory, so first narrow them down by power iteration.
    width = min(dimension, 1024, (1 << 22) // dimension)
    if width == dimension:
        covariance = sum(block.T @ block for block in centred(DIRECTION_ROWS))
        return np.linalg.eigh(covariance)[1].T[::-1]
    span = random.standard_normal((dimension, width), np.float32)
    for _ in range(2):
        span = np.linalg.qr(sum(block.T @ (block @ span) for block in centred(WORD_ROWS)))[0]
    narrowed = _principal_directions(lambda count: (block @ span for block in centred(count)), width, random)
    return narrowed @ span.T


def _fit_budget(harm: np.ndarray, corpus: Corpus, centres: np.ndarray, budget_bytes: int) -> np.ndarray:
    most = min(MOST_CODES, len(harm) + 1, 2 * budget_bytes // corpus.rows)
    for codes in range(most - most % 2, 0, -2):
        slots = _share_bits(harm, codes)
        directions = max(slots.max() + 1, centres.shape[1])
        codebook_bytes = 2 * (directions * corpus.dimension + centres.size) + (4 * 16 + 8) * slots.size
        if codebook_bytes + lists.most_bytes(corpus.rows, len(centres), codes // 2) <= budget_bytes:
            return slots
    raise SystemExit(f"{corpus.rows:,} rows do not fit in an index of {budget_bytes:,} bytes.")


def _share_bits(harm: np.ndarray, codes: int) -> np.ndarray:
    """Cut the directions into one run a code, so as to leave the least harm: short runs where it is great."""
    before = np.concatenate([[0], np.cumsum(harm, dtype=np.float64)])
    # best[end] is the most harm that the codes so far can remove from the directions before `end`.
    best = np.full(len(before), -np.inf)
    best[0] = 0
    widths = []
    for _ in range(codes):
        options = np.full((SLOT + 1, len(before)), -np.inf)
        options[0] = best
        for width, distortion in enumerate(DISTORTION[: len(harm)], 1):
            options[width, width:] = best[:-width] + (1 - distortion) * (before[width:] - before[:-width])
        best = options.max(axis=0)
        widths.append(options.argmax(axis=0))
    slots = np.full((codes, SLOT), -1)
    end = int(best.argmax())
    for slot, width_at in zip(slots[::-1], reversed(widths), strict=True):
        slot[: width_at[end]] = np.arange(end - width_at[end], end)
        end -= width_at[end]
    return slots


def _k_means(points: np.ndarray, count: int) -> np.ndarray:
    k_means = faiss.Kmeans(
        points.shape[1], count, niter=12, min_points_per_centroid=1, max_points_per_centroid=512
    )
    k_means.train(np.ascontiguousarray(points))
    return k_means.centroids


def _as_stored(array: np.ndarray) -> np.ndarray:
    """Round now, so that the codes are made with the very numbers that will be searched with."""
    return array.astype(np.float16, order="C").astype(np.float32)
