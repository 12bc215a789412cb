"""The second pass: finds the documents of the whole corpus that are worth scoring exactly.

1. Add up the postings of a query's rarest terms, one byte a document, and keep the highest sums.
2. Add what the signatures of those tell of the commonest terms, and keep the best again.

NumPy's cost per call matters as much as its cost per element here, so whatever can be worked out for all
queries at once is kept out of the loop.
"""

from collections.abc import Iterator

import numpy as np
from arrays import Runs, bounds
from index import BANDS, RESULTS, Index
from signatures import Estimator
from texts import Texts

# The later stages grow with the budget, in about the ratio that gives the most quality for the time.
_POSTINGS_PER_CANDIDATE = 100
_POSTINGS_PER_FINALIST = 700
# The sums of fewer terms hardly rank anything, and more terms cannot share the range of a byte.
_MIN_TERMS, _MAX_TERMS = 3, 64
# The part of that range that is set aside for the head start of long documents.
_MAX_HEAD_START = 16
# More candidates than this many times the number wanted means that the sums are mostly ties.
_FLOOD = 16


class Sweep:
    """Postings to read for a query, and how much wider to look if its sums lead by `clear_lead` or less."""

    def __init__(self, budget: int, widening: int = 1, clear_lead: float = 0) -> None:
        self.budget, self.widening, self.clear_lead = budget, widening, clear_lead

    @property
    def finalists(self) -> int:
        return max(RESULTS, self.budget // _POSTINGS_PER_FINALIST)

    @property
    def candidates(self) -> int:
        return max(2 * self.finalists, self.budget // _POSTINGS_PER_CANDIDATE)

    def factor(self, lead: float) -> int:
        return self.widening if lead <= self.clear_lead else 1


class _Plan:
    """Which terms each query reads, and the weights of those and of the others."""

    def __init__(self, index: Index, queries: Texts, budget: int) -> None:
        df, idf = index.df[queries.terms], index.idf[queries.terms]
        firsts, spent = queries.bounds[queries.owners], bounds(df)
        is_read = (spent[:-1] + df // 2 - spent[firsts] <= budget) & (
            np.arange(len(df)) - firsts < _MAX_TERMS
        )
        read, unread = queries.where(is_read), queries.where(~is_read)
        self.spans, self.df = read.spans(), df[is_read]
        self.runs = Runs(index.postings, index.starts[read.terms], self.df)

        # A document with every term must not overflow, even if each weight is rounded up.
        room = 255 - _MAX_HEAD_START - read.lengths / 2
        weights = idf * (room / np.maximum(1, read.totals(idf[is_read])))[queries.owners]
        self.weights = np.rint(weights[is_read]).astype(np.uint8)
        self.estimator = Estimator(unread, weights[~is_read])

        # What a document gains by chance from the terms that are not read. Only half is granted: a short
        # document that is truly relevant gains from them too.
        by_chance = np.outer(unread.totals((weights * df)[~is_read]) / index.documents, index.band_excess)
        self.head_starts = np.minimum(np.rint(by_chance / 2), _MAX_HEAD_START).astype(np.uint8)[:, :, None]


def find_finalists(index: Index, queries: Texts, sweep: Sweep) -> tuple[np.ndarray, np.ndarray]:
    """Each query's lead, and its slots, padded with -1."""
    plan = _Plan(index, queries, sweep.budget)
    leads = np.full(len(queries), np.inf)
    finalists = np.full((len(queries), sweep.finalists * sweep.widening), -1)
    # Stage 1 fills the CPU's cache, so it runs for all queries before stage 2 starts.
    for place, lead, slots, sums in list(_candidates(index, plan, sweep)):
        leads[place], keep = lead, sweep.finalists * sweep.factor(lead)
        if len(slots) > keep:
            estimates = plan.estimator(place, index.signatures.take(slots, axis=0))
            estimates += sums
            slots = slots.take(estimates.argpartition(-keep)[-keep:])
        finalists[place, : len(slots)] = slots
    return leads, finalists


def too_few(finalists: np.ndarray) -> np.ndarray:
    """Which queries the sweep could not serve."""
    return finalists[:, RESULTS - 1] < 0


def _candidates(
    index: Index, plan: _Plan, sweep: Sweep
) -> Iterator[tuple[int, float, np.ndarray, np.ndarray]]:
    """Stage 1. For each query: its place, its best sum over its tenth, its best slots and their sums."""
    sums = np.empty(index.documents + -index.documents % BANDS**2, np.uint8)
    bands = sums.reshape(BANDS, -1)
    for place, (span, head_starts) in enumerate(zip(plan.spans, plan.head_starts, strict=True)):
        if span.stop - span.start < _MIN_TERMS:
            continue
        bands[:] = head_starts
        np.add.at(sums, plan.runs.joined(span), plan.weights[span].repeat(plan.df[span]))
        # A maximum across the bands is several times faster than a search of them all.
        peaks = np.maximum.reduce(bands)
        tops = _tops(peaks, sweep.candidates)
        lead = int(tops[-1]) / max(1, int(tops[-10]))
        count = sweep.candidates * sweep.factor(lead)
        if count > sweep.candidates:
            tops = _tops(peaks, count)
        floor = max(head_starts.item(0) + 1, int(tops[-min(count, len(tops))]))
        columns = (peaks >= floor).nonzero()[0]
        if 0 < len(columns) <= _FLOOD * count:
            near = bands.take(columns, axis=1).ravel()
            above = (near >= floor).nonzero()[0]
            heights = above // len(columns)
            yield (
                place,
                lead,
                columns.take(above - heights * len(columns)) + heights * len(peaks),
                near.take(above),
            )


def _tops(peaks: np.ndarray, wanted: int) -> np.ndarray:
    """The sorted maxima of groups of columns, in groups small enough to tell the best `wanted` apart."""
    group = BANDS
    while group > 1 and len(peaks) < 3 * wanted * group:
        group //= 2
    # NumPy sorts 32-bit numbers with vector instructions, but not bytes.
    tops = np.maximum.reduce(peaks.reshape(group, -1)).astype(np.int32)
    tops.sort()
    return tops
