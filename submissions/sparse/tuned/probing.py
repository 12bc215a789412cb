"""The first pass: scores every document in the clusters nearest to a query, exactly."""

import numpy as np
from arrays import Runs
from index import RESULTS, Index, best_keys
from texts import Texts

_MAX_PROBES = 16
# The affinities of more terms could overflow 16 bits.
_MAX_AFFINITY_TERMS = 512
# Small batches reuse the same few megabytes. Each page that a new process touches first costs a fault.
_BATCH_PROBES = 64


def affinities(table: np.ndarray, texts: Texts) -> np.ndarray:
    """How well each text fits each cluster."""
    texts = texts.head(_MAX_AFFINITY_TERMS)
    sums = np.empty((len(texts), table.shape[1]), np.int16)
    for span, out in zip(texts.spans(), sums, strict=True):
        np.add.reduce(table.take(texts.terms[span], axis=0), dtype=np.int16, out=out)
    return sums


def choose_clusters(index: Index, queries: Texts, spread: float | None) -> np.ndarray:
    """Whether each query probes each cluster: those within `spread` of the way from its best to its mean."""
    if spread is None:
        return np.zeros((len(queries), index.affinities.shape[1]), bool)
    fits = affinities(index.affinities, queries)
    best = fits.max(axis=1, keepdims=True)
    chosen = fits >= best - spread * (best - fits.mean(axis=1, keepdims=True))
    for place in np.flatnonzero(chosen.sum(axis=1) > _MAX_PROBES):
        chosen[place, np.argsort(-fits[place], kind="stable")[_MAX_PROBES:]] = False
    return chosen


def plan_probes(index: Index, queries: Texts, clusters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each query's terms have their postings in its cluster, and how many."""
    lists = clusters[queries.owners] * len(index.df) + queries.terms
    starts = index.seat_bounds[lists]
    return starts, (index.seat_bounds[lists + 1] - starts).astype(np.intp)


def probe(index: Index, queries: Texts, chosen: np.ndarray) -> np.ndarray:
    """The keys of each query's best documents in its chosen clusters, best first. Unused places score 0."""
    best = np.zeros((len(queries), RESULTS), np.int64)
    # Queries that share a cluster share many postings too, so they go one after another.
    all_clusters, all_places = chosen.T.nonzero()
    edges = index.member_bounds.tolist()
    for first in range(0, len(all_places), _BATCH_PROBES):
        clusters, places = (part[first : first + _BATCH_PROBES] for part in (all_clusters, all_places))
        batch = queries[places]
        starts, counts = plan_probes(index, batch, clusters)
        runs, gains = Runs(index.seats, starts, counts), index.score_keys(index.idf[batch.terms])
        for cluster, place, span in zip(clusters.tolist(), places.tolist(), batch.spans(), strict=True):
            keys = np.concatenate([index.members[edges[cluster] : edges[cluster + 1]], best[place]])
            np.add.at(keys, runs.joined(span), gains[span].repeat(counts[span]))
            keys.partition(-RESULTS)
            best[place] = keys[-RESULTS:]
    return best_keys(best)
