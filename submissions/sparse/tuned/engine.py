"""Ranks documents. A sweep picks them, and every score that is returned is exact."""

import numpy as np
from arrays import ranges
from index import RESULTS, SCORE_UNIT, Index
from scoring import score_slots, search_exactly
from sweeping import Finalists, Sweep
from texts import Texts

# Small batches reuse the same few megabytes. Each page that a new process touches first costs a fault.
_BATCH_QUERIES = 100
# The scores of fewer terms are mostly ties, which a sweep would not settle by id.
_MIN_TERMS = 3


class Ranking:
    """Each query's rows and scores, best first. Unused places have the score 0."""

    def __init__(self, queries: int) -> None:
        self.rows = np.zeros((queries, RESULTS), np.int64)
        self.scores = np.zeros((queries, RESULTS), np.int64)
        # The build counts a sweep's cost by these.
        self.candidates = np.zeros(queries)


def search(index: Index, queries: Texts, sweep: Sweep | None) -> Ranking:
    """A query that the sweep cannot serve is searched exactly, and so are all if there is none."""
    ranking = prune(index, queries, sweep) if sweep else Ranking(len(queries))
    unserved = np.flatnonzero(ranking.scores[:, -1] == 0)
    for place, (rows, scores) in zip(unserved, search_exactly(index, queries[unserved]), strict=True):
        ranking.rows[place, : len(rows)], ranking.scores[place, : len(rows)] = rows, scores
    return ranking


def prune(index: Index, queries: Texts, sweep: Sweep) -> Ranking:
    """A query is served if it gets all its results."""
    ranking, row_bits = Ranking(len(queries)), index.documents.bit_length()
    fitting = np.flatnonzero(queries.totals(index.idf[queries.terms]) < 2 ** (62 - row_bits) / SCORE_UNIT)
    fitting = fitting[queries.lengths[fitting] >= _MIN_TERMS]
    for first in range(0, len(fitting), _BATCH_QUERIES):
        batch = queries[places := fitting[first : first + _BATCH_QUERIES]]
        found = Finalists(index, batch, sweep)
        ranking.candidates[places] = found.candidates
        # A key is the row less the shifted score, so that keys rise as results must go.
        keys = np.zeros((len(batch), sweep.finalists), np.int64)
        scores = score_slots(index, batch, found.slots, found.counts)
        cells = ranges(np.arange(0, keys.size, keys.shape[1]), found.counts)
        keys.ravel()[cells] = index.row_of_slot[found.slots] - (scores << row_bits)
        keys = np.sort(keys)[:, :RESULTS]
        ranking.rows[places], ranking.scores[places] = keys & ((1 << row_bits) - 1), -(keys >> row_bits)
    return ranking
