"""Exact scores: of a few documents from their terms, or of all from the postings."""

from itertools import pairwise

import numpy as np
from arrays import bounds, ranges
from index import LINE_TERMS, RESULTS, SCORE_UNIT, Index
from texts import Texts


def score_slots(index: Index, queries: Texts, slots: np.ndarray) -> np.ndarray:
    """The key of each document in each query's line of `slots`. A slot of -1 gets 0."""
    present = slots >= 0
    wanted = slots[present]
    first_lines = index.first_line[wanted].astype(np.int64)
    counts = index.first_line[wanted + 1] - first_lines
    lines, line_bounds = ranges(first_lines, counts), bounds(counts)
    line_spans = pairwise(line_bounds[bounds(present.sum(axis=1))].tolist())

    idf = index.idf[queries.terms]
    weights, ones, sums = np.zeros(len(index.df) + 1), np.ones(LINE_TERMS), np.empty(len(lines))
    for (start, end), span in zip(line_spans, queries.spans(), strict=True):
        own = queries.terms[span]
        weights[own] = idf[span]
        weights.take(index.lines.take(lines[start:end], axis=0)).dot(ones, out=sums[start:end])
        weights[own] = 0
    keys = np.zeros(slots.shape, np.int64)
    keys[present] = index.score_keys(np.add.reduceat(sums, line_bounds[:-1])) - index.row_of_slot[wanted]
    return keys


def search_exactly(index: Index, terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The best rows, and their scores in units."""
    scores = np.zeros(index.documents)
    for term in terms.tolist():
        np.add.at(scores, index.postings[index.starts[term] : index.starts[term + 1]], index.idf[term])
    # A sample's 100th score is a cheap lower bound on the true one.
    slots = np.flatnonzero(scores >= _last_place(scores[:: max(1, int((len(scores) / RESULTS) ** 0.5))]))
    slots = slots[scores[slots] >= _last_place(scores[slots])]
    rows, scores = index.row_of_slot[slots], scores[slots]
    best = np.lexsort((rows, -scores))[:RESULTS]
    return rows[best], (scores[best] * SCORE_UNIT).astype(np.int64)


def _last_place(scores: np.ndarray) -> float:
    """The least score that is a result, among these."""
    return max(1 / SCORE_UNIT, np.sort(scores)[-RESULTS] if len(scores) >= RESULTS else 0)
