"""Ranks documents: two passes pick them, and every score that is returned is exact."""

import numpy as np
from depth import Confidence, Depth
from index import RESULTS, Index, best_keys
from probing import choose_clusters, probe
from scoring import score_slots, search_exactly
from sweeping import find_finalists, too_few
from texts import Texts

_BATCH_QUERIES = 64


class Ranking:
    """Each query's rows and scores, best first. Unused places have the score 0."""

    def __init__(self, queries: int) -> None:
        self.rows = np.zeros((queries, RESULTS), np.int64)
        self.scores = np.zeros((queries, RESULTS), np.int64)


def search(index: Index, queries: Texts, depth: Depth) -> Ranking:
    """A query that pruning cannot serve is searched exactly."""
    ranking = Ranking(len(queries))
    if depth.sweeps:
        fitting = np.flatnonzero(queries.totals(index.idf[queries.terms]) < index.score_limit)
        keys = _pruned(index, queries[fitting], depth)
        ranking.rows[fitting], ranking.scores[fitting] = index.split_keys(keys)
    for place in np.flatnonzero(ranking.scores[:, -1] == 0):
        rows, scores = search_exactly(index, queries.terms[queries.bounds[place] : queries.bounds[place + 1]])
        ranking.rows[place, : len(rows)], ranking.scores[place, : len(rows)] = rows, scores
    return ranking


def _pruned(index: Index, queries: Texts, depth: Depth) -> np.ndarray:
    chosen = choose_clusters(index, queries, depth.spread)
    keys = probe(index, queries, chosen)
    numbers = depth.assign(Confidence(index, queries, index.split_keys(keys)[1]))
    for number, sweep in enumerate(depth.sweeps):
        assigned = np.flatnonzero(numbers == number)
        for first in range(0, len(assigned), _BATCH_QUERIES):
            places = assigned[first : first + _BATCH_QUERIES]
            batch = queries[places]
            slots = find_finalists(index, batch, sweep)[1]
            unserved = places[too_few(slots)]
            # The probes have already scored the members of their clusters.
            slots[chosen[places[:, None], index.cluster_of_slot[slots]]] = -1
            keys[places] = best_keys(np.hstack([keys[places], score_slots(index, batch, slots)]))
            keys[unserved] = 0
    return keys
