"""Exact scores, in units: of a few documents from their terms, or of all from the postings."""

from collections.abc import Iterator

import numpy as np
from arrays import bounds, ranges
from index import LINE_TERMS, RESULTS, Index
from kernels import gather, scatter
from texts import Texts


def score_slots(index: Index, queries: Texts, slots: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The score of each slot. Each query has `counts` of them in turn."""
    first_lines = index.first_line[slots].astype(np.int64)
    line_counts = index.first_line[slots + 1] - first_lines
    lines, line_bounds, slot_bounds = ranges(first_lines, line_counts), bounds(line_counts), bounds(counts)
    own_lines = line_bounds[slot_bounds]
    ones = np.ones(np.diff(own_lines).max() * LINE_TERMS, np.int64)
    edges = np.arange(0, len(ones) + 1, LINE_TERMS, dtype=np.int32)
    weights, sums = np.zeros(len(index.df) + 1, np.int64), np.zeros(len(lines) + 1, np.int64)
    units, own_lines = index.units[queries.terms], own_lines.tolist()
    for start, end, span in zip(own_lines, own_lines[1:], queries.spans(), strict=False):
        weights[own := queries.terms[span]] = units[span]
        terms = index.lines.take(lines[start:end], axis=0).astype(np.int32).ravel()
        gather(edges, terms, ones, weights, sums[start + 1 : end + 1])
        weights[own] = 0
    return np.diff(sums.cumsum()[line_bounds])


def search_exactly(index: Index, queries: Texts) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each query's best rows and their scores."""
    df, postings = index.df[queries.terms], index.postings.data
    ones = np.ones(int(queries.totals(df).max(initial=0)), np.int64)
    starts, ends, units = index.starts[queries.terms], bounds(df), index.units[queries.terms]
    runs = list(map(slice, starts.tolist(), (starts + df).tolist()))
    scores = np.empty(len(index.row_of_slot), np.int64)
    # A sample's 100th score is a cheap lower bound on the true one. An odd step meets every cluster.
    sample = scores[:: int((len(scores) / RESULTS) ** 0.5) | 1]
    for span in queries.spans():
        slots = np.frombuffer(b"".join(map(postings.__getitem__, runs[span])), index.postings.dtype)
        edges = (ends[span.start : span.stop + 1] - ends[span.start]).astype(slots.dtype)
        scores.fill(0)
        scatter(edges, slots, ones, units[span], scores)
        slots = (scores >= _last_place(sample)).nonzero()[0]
        slots = slots[scores[slots] >= _last_place(scores[slots])]
        rows, found = index.row_of_slot[slots], scores[slots]
        best = np.lexsort((rows, -found))[:RESULTS]
        yield rows[best], found[best]


def _last_place(scores: np.ndarray) -> int:
    """The least score that is a result, among these."""
    return max(1, np.partition(scores, -RESULTS).item(-RESULTS) if len(scores) >= RESULTS else 0)
