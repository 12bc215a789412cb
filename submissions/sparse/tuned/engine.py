"""Ranks documents: pruning picks the finalists, and every score that is returned is exact."""

from itertools import pairwise

import numpy as np
from index import LINE_TERMS, Index, bounds, ranges
from pruning import Depth, find_finalists
from queries import Queries

RESULTS = 100
# Scores are whole multiples of 1 / SCORE_UNIT, because no IDF is below 0.5 and each is a float32.
SCORE_UNIT = 2**24
# A budget that stands for reading every posting.
EXACT = 0

# Small batches reuse the same few megabytes. Each page that a new process touches first costs a fault.
_BATCH_QUERIES = 64


class Ranking:
    """Each query's rows and scores, best first. Unused places have the score 0."""

    def __init__(self, queries: int) -> None:
        self.rows = np.zeros((queries, RESULTS), np.int64)
        self.scores = np.zeros((queries, RESULTS), np.int64)
        self.leads = np.full(queries, np.inf)


def search(index: Index, queries: Queries, depth: Depth) -> Ranking:
    """A query that pruning leaves short is searched exactly."""
    ranking = Ranking(len(queries))
    for first in range(0, len(queries) if depth.budget != EXACT else 0, _BATCH_QUERIES):
        places = slice(first, first + _BATCH_QUERIES)
        batch = queries[places]
        ranking.leads[places], finalists = find_finalists(index, batch, depth, RESULTS)
        finalists.sort(axis=1)
        ranking.rows[places], ranking.scores[places] = _best(finalists, _score(index, batch, finalists))
    for place in np.flatnonzero(ranking.scores[:, -1] == 0):
        rows, scores = _exact(index, queries.terms[queries.bounds[place] : queries.bounds[place + 1]])
        ranking.rows[place, : len(rows)], ranking.scores[place, : len(rows)] = rows, scores
    # Unused places may point at the padding, which has no id.
    ranking.rows[ranking.scores == 0] = 0
    return ranking


def _score(index: Index, queries: Queries, finalists: np.ndarray) -> np.ndarray:
    """The exact score of each finalist, from its own terms."""
    present = finalists >= 0
    rows = finalists[present]
    first_lines = index.first_line[rows].astype(np.int64)
    counts = index.first_line[rows + 1] - first_lines
    lines, line_bounds = ranges(first_lines, counts), bounds(counts)
    line_spans = pairwise(line_bounds[bounds(present.sum(axis=1))].tolist())

    idf = index.idf[queries.terms]
    weights, ones, sums = np.zeros(len(index.df) + 1), np.ones(LINE_TERMS), np.empty(len(lines))
    for (start, end), (first, last) in zip(line_spans, pairwise(queries.bounds.tolist()), strict=True):
        own = queries.terms[first:last]
        weights[own] = idf[first:last]
        weights.take(index.lines.take(lines[start:end], axis=0)).dot(ones, out=sums[start:end])
        weights[own] = 0
    scores = np.zeros(finalists.shape, np.int64)
    scores[present] = np.add.reduceat(sums, line_bounds[:-1]) * SCORE_UNIT
    return scores


def _best(rows: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The best of each line of ascending rows."""
    # One integer holds both the score and the place in the line, so a plain sort settles ties by id.
    shift = rows.shape[1].bit_length()
    keys = np.sort(-scores << shift | np.arange(rows.shape[1]), axis=1)[:, :RESULTS]
    return np.take_along_axis(rows, keys & ((1 << shift) - 1), axis=1), -(keys >> shift)


def _exact(index: Index, terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    scores = np.zeros(len(index.row_of_slot))
    for term in terms.tolist():
        start = index.starts[term]
        np.add.at(scores, index.postings[start : start + index.df[term]], index.idf[term])
    # A sample's 100th score is a cheap lower bound on the true one.
    sample = scores[:: max(1, int((len(scores) / RESULTS) ** 0.5))]
    floor = np.sort(sample)[-RESULTS] if len(sample) >= RESULTS else 0
    slots = np.flatnonzero(scores >= max(floor, 1 / SCORE_UNIT))
    rows, scores = index.row_of_slot[slots], scores[slots]
    best = np.lexsort((rows, -scores))[:RESULTS]
    return rows[best], (scores[best] * SCORE_UNIT).astype(np.int64)
