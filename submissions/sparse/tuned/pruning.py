"""Finds the documents that are worth scoring exactly, in two stages.

1. Add up the postings of a query's rarest terms, one byte a document, and keep the highest sums.
2. Add what the signatures of those tell of the commonest terms, and keep the best again.

NumPy's cost per call matters as much as its cost per element here, so whatever can be worked out for all
queries at once is kept out of the loop.
"""

from collections.abc import Iterator
from functools import cache

import numpy as np
from index import COLUMN_GROUP, GRID_HEIGHT, SIGNATURE_WORDS, Index, bounds, sign
from queries import Queries

# The later stages grow with the budget, in about the ratio that gives the most quality for the time.
_POSTINGS_PER_CANDIDATE = 100
_POSTINGS_PER_FINALIST = 700
# The sums of fewer terms hardly rank anything, and more terms cannot share the range of a byte.
_MIN_TERMS, _MAX_TERMS = 3, 64
# The part of that range that is set aside for the head start of long documents.
_MAX_HEAD_START = 16

# More candidates than this many times the number wanted means that the sums are mostly ties.
_FLOOD = 16


class Depth:
    """Postings to read for a query, and how much wider to look if it leads by `clear_lead` or less."""

    def __init__(self, budget: int, widening: int = 1, clear_lead: float = 0) -> None:
        self.budget, self.widening, self.clear_lead = budget, widening, clear_lead

    def factor(self, lead: float) -> int:
        return self.widening if lead <= self.clear_lead else 1


class _Plan:
    """Which terms each query reads, and the weights of those and of the others."""

    def __init__(self, index: Index, queries: Queries, budget: int) -> None:
        terms, size = queries.terms, len(queries)
        owners = np.repeat(np.arange(size), queries.lengths)
        df, idf, firsts = index.df[terms], index.idf[terms], queries.bounds[owners]
        spent = bounds(df)
        read = (spent[:-1] + df // 2 - spent[firsts] <= budget) & (
            np.arange(len(terms)) - firsts < _MAX_TERMS
        )

        counts = np.bincount(owners[read], minlength=size)
        self.bounds = bounds(counts).tolist()
        self.df = df[read]
        starts = index.starts[terms[read]]
        self.slices = list(map(slice, starts.tolist(), (starts + self.df).tolist()))
        # A document with every term must not overflow, even if each weight is rounded up.
        room = 255 - _MAX_HEAD_START - counts / 2
        scale = room / np.maximum(1, np.bincount(owners, idf * read, size))
        weights = idf * scale[owners]
        self.weights = np.rint(weights[read]).astype(np.uint8)

        # What a document of average length gains by chance from the terms that are not read. Only a third is
        # granted: a short document that is truly relevant gains from them too.
        by_chance = np.bincount(owners, weights * df * ~read, size) / index.documents
        self.head_starts = np.minimum(np.rint(by_chance / 3), _MAX_HEAD_START).astype(int).tolist()

        signed = ~read & (terms < 64 * SIGNATURE_WORDS)
        self.signatures = sign(owners[signed], terms[signed], size)
        # Terms that share a word are about equally common, so one weight serves for all its bits.
        words = owners[signed] * SIGNATURE_WORDS + terms[signed] // 64
        totals = np.bincount(words, weights[signed], self.signatures.size).reshape(self.signatures.shape)
        self.word_weights = (totals / np.maximum(1, np.bitwise_count(self.signatures))).astype(np.float32)


def find_finalists(index: Index, queries: Queries, depth: Depth, least: int) -> tuple[np.ndarray, np.ndarray]:
    """Each query's lead, and its rows, padded with -1. A query that pruning cannot serve has none."""
    plan = _Plan(index, queries, depth.budget)
    usual_keep = max(least, depth.budget // _POSTINGS_PER_FINALIST)
    wanted = max(2 * usual_keep, depth.budget // _POSTINGS_PER_CANDIDATE)
    leads, finalists = np.full(len(queries), np.inf), np.full((len(queries), usual_keep * depth.widening), -1)
    # Stage 1 sweeps the CPU's cache, so it runs for all queries before stage 2 starts.
    for place, lead, threshold, columns, sums in list(_best_columns(index, plan, depth, wanted)):
        leads[place], keep = lead, usual_keep * depth.factor(lead)
        above = (sums >= threshold).nonzero()[0]
        heights = above // len(columns)
        slots = columns.take(above - heights * len(columns)) + heights * len(index.column_lengths)
        if len(slots) > keep:
            shared = index.signatures.take(slots, axis=0)
            shared &= plan.signatures[place]
            estimates = np.bitwise_count(shared).astype(np.float32).dot(plan.word_weights[place])
            estimates += sums.take(above)
            slots = slots.take(estimates.argpartition(-keep)[-keep:])
        finalists[place, : len(slots)] = slots
    present = finalists >= 0
    finalists[present] = index.row_of_slot[finalists[present]]
    return leads, finalists


def _best_columns(
    index: Index, plan: _Plan, depth: Depth, wanted: int
) -> Iterator[tuple[int, float, int, np.ndarray, np.ndarray]]:
    """Stage 1. For each query: its place and lead, a threshold, the columns that reach it, their sums."""
    postings = index.postings
    sums = np.empty(len(index.row_of_slot), np.uint8)
    grid = sums.reshape(GRID_HEIGHT, -1)
    # From 0 at half the average length to 1 at one and a half times.
    length_share = np.clip(index.column_lengths - 0.5, 0, 1)

    @cache
    def head_start(size: int) -> np.ndarray:
        return np.rint(length_share * size).astype(np.uint8)

    # In this order, the head starts stay in the CPU's cache from one query to the next.
    for place in sorted(range(len(plan.head_starts)), key=plan.head_starts.__getitem__):
        read = slice(plan.bounds[place], plan.bounds[place + 1])
        if read.stop - read.start < _MIN_TERMS:
            continue
        slots = np.concatenate([postings[part] for part in plan.slices[read]], dtype=np.intp)
        weights = plan.weights[read].repeat(plan.df[read])
        grid[:] = head_start(plan.head_starts[place])
        np.add.at(sums, slots, weights)
        # A maximum over the grid's height is several times faster than a search of all of it.
        peaks = np.maximum.reduce(grid)
        tops = _tops(peaks, wanted)
        # How far the best sum stands above the tenth.
        lead = int(tops[-1]) / max(1, int(tops[-10]))
        count = wanted * depth.factor(lead)
        if count > wanted:
            tops = _tops(peaks, count)
        threshold = max(1, int(tops[-min(count, len(tops))]))
        columns = (peaks >= threshold).nonzero()[0]
        if len(columns) <= _FLOOD * count:
            yield place, lead, threshold, columns, grid.take(columns, axis=1).ravel()


def _tops(peaks: np.ndarray, wanted: int) -> np.ndarray:
    """The sorted maxima of groups of columns, in groups small enough to tell the best `wanted` apart."""
    group = COLUMN_GROUP
    while group > 1 and len(peaks) < 3 * wanted * group:
        group //= 2
    # NumPy sorts 32-bit numbers with vector instructions, but not bytes.
    tops = np.maximum.reduce(peaks.reshape(group, -1)).astype(np.int32)
    tops.sort()
    return tops
