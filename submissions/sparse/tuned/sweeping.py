"""Finds the documents that are worth scoring exactly.

1. Add up the postings of a query's rarest terms, one byte a document. Keep the highest sums, after a head
   start for documents that are likely to gain from the other terms.
2. Add what the signatures of those tell of the commonest terms, and keep the best again.

NumPy's cost per call matters as much as its cost per element here, so whatever can be worked out for all
queries at once is kept out of the loop.
"""

from collections.abc import Iterator

import numpy as np
from arrays import bounds
from index import LAYERS, RESULTS, SHARE_UNIT, Index
from kernels import mix, scatter
from signatures import Estimator
from texts import Texts

# The sums of more terms cannot share the range of a byte.
_MAX_TERMS = 128
# A head start is this part of what the cluster's documents gain on average. A relevant document may lie in
# any cluster, so granting all of it would lose more of them.
_HEAD_START = 0.6
_MAX_LENGTH_START = 16
# More candidates than this many times the number wanted means that the sums are mostly ties.
_FLOOD = 16


class Sweep:
    """How deep to search: the postings to read for a query, and the least number of candidates."""

    def __init__(self, postings: int, candidates: int) -> None:
        self.postings, self.candidates = postings, candidates

    @property
    def finalists(self) -> int:
        return RESULTS + self.candidates // 25


class _Plan:
    """Which terms each query reads, with what weights, and what stands in for the others."""

    def __init__(self, index: Index, queries: Texts, budget: int) -> None:
        df, idf = index.df[queries.terms], index.idf[queries.terms]
        firsts, spent = queries.bounds[queries.owners], bounds(df)
        is_read = spent[:-1] + df // 2 - spent[firsts] <= budget
        is_read &= np.arange(len(df)) - firsts < _MAX_TERMS
        read, unread = queries.where(is_read), queries.where(~is_read)

        # A document with every term must not overflow, even if each weight is rounded up.
        room = 255 - _MAX_LENGTH_START - read.lengths / 2
        most = queries.totals(np.where(is_read, idf, _HEAD_START * idf))
        weights = idf * (room / np.maximum(1, most))[queries.owners]
        self.estimator = Estimator(unread, weights[~is_read])

        # Rarer terms lie later in the postings, so the run from one's end to the next one's start is empty.
        self.edges = index.starts[read.terms[:, None] + [0, 1]].ravel().astype(index.postings.dtype)
        self.weights = np.rint(weights[is_read]).astype(np.uint8).repeat(2)
        self.spans = Texts(self.edges, 2 * read.lengths).spans()

        is_known = ~is_read & (queries.terms < len(index.shares))
        known, fine = queries.where(is_known), 256 // SHARE_UNIT
        gains = (_HEAD_START * fine * weights[is_known]).astype(np.uint16)
        self.cluster_starts = (mix(known.bounds, known.terms, gains, index.shares) >> 8).astype(np.uint8)
        by_chance = unread.totals((weights * df)[~is_read]) / index.documents
        by_length = np.rint(np.outer(by_chance / 2, index.band_excess))
        self.length_starts = np.minimum(by_length, _MAX_LENGTH_START).astype(np.uint8)[:, :, None]


class Finalists:
    """The queries' slots end to end, with each query's count of them. One that cannot be served has none."""

    def __init__(self, index: Index, queries: Texts, sweep: Sweep) -> None:
        # Stage 1 fills the CPU's cache, so it runs for all queries before stage 2 starts.
        plan, keep, finalists = _Plan(index, queries, sweep.postings), sweep.finalists, []
        found = list(_candidates(index, plan, sweep.candidates))
        self.candidates = [len(slots) for slots, _ in found]
        for place, (slots, sums) in enumerate(found):
            if len(slots) > keep:
                estimates = plan.estimator(place, index.signatures, slots)
                estimates += sums
                slots = slots.take(estimates.argpartition(-keep)[-keep:])
            finalists.append(slots)
        self.slots, self.counts = np.concatenate(finalists), np.minimum(self.candidates, keep)


def _candidates(index: Index, plan: _Plan, wanted: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Stage 1. For each query, its best slots and their sums."""
    sums = np.empty(len(index.row_of_slot), np.uint8)
    layers = sums.reshape(LAYERS, -1)
    # A maximum across the layers is several times faster than a search of them all. The maxima of groups of
    # those then give the least sum to keep, if the groups are small enough to tell the best apart.
    width, group = layers.shape[1], LAYERS
    while group > 1 and width < 2 * wanted * group:
        group //= 2
    last = -min(wanted, width // group)
    for own, by_cluster, by_length in zip(plan.spans, plan.cluster_starts, plan.length_starts, strict=True):
        sums.fill(0)
        scatter(plan.edges[own], index.postings, index.ones, plan.weights[own], sums)
        head_starts, peaks = (by_cluster + by_length).ravel(), np.maximum.reduce(layers)
        peaks += head_starts
        # NumPy partitions 32-bit numbers with vector instructions, but not bytes.
        tops = np.maximum.reduce(peaks.reshape(group, -1)).astype(np.int32)
        tops.partition(last)
        floor = max(1, tops.item(last))
        columns = (peaks >= floor).nonzero()[0]
        if len(columns) > _FLOOD * wanted:
            columns = columns[:0]
        near = layers.take(columns, axis=1)
        above = (near + head_starts.take(columns) >= floor).ravel().nonzero()[0]
        heights = above // max(1, len(columns))
        yield columns.take(above - heights * len(columns)) + heights * width, near.take(above)
