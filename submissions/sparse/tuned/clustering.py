"""Groups documents by topic, with a k-means whose centres are term distributions."""

import numpy as np
from probing import affinities
from texts import Texts

# Each round assigns a new sample, of this many documents for each cluster, to the last round's centres.
_SAMPLES = (100, 100, 100, 200, 200, 200, 400, 400, 800)
# A centre is one part the cluster's terms to this many parts the corpus's. Less lets big clusters swallow
# their neighbours, and more leaves topics split.
_SMOOTHING = 4
# Affinities are stored in these fractions of a nat, and none exceeds `_MAX_AFFINITY`.
_AFFINITY_UNIT, _MAX_AFFINITY = 8, 63
# A cluster below this share of the average size is dissolved.
_MIN_SHARE = 0.1


def find_clusters(documents: Texts, df: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each term's affinity to each cluster, and each document's cluster."""
    # The tables of terms by clusters must stay smaller than the postings.
    count = int(min(len(documents) ** 0.5 / 4, df.sum() / max(1, 4 * len(df))))
    if count < 2:
        return np.zeros((len(df), 1), np.int16), np.zeros(len(documents), np.int64)
    rng = np.random.default_rng(0)
    sample, clusters = documents[rng.choice(len(documents), count, replace=False)], np.arange(count)
    for size in _SAMPLES:
        table = _centres(sample, clusters, df)
        sample = documents[rng.choice(len(documents), min(size * count, len(documents)), replace=False)]
        clusters = _nearest(table, sample)
    table = _centres(sample, clusters, df)
    return table, _nearest(table, documents)


def _centres(sample: Texts, clusters: np.ndarray, df: np.ndarray) -> np.ndarray:
    sizes = np.bincount(clusters)
    counts = np.zeros((len(df), len(sizes)), np.float32)
    np.add.at(
        counts.ravel(), sample.terms.astype(np.intp) * len(sizes) + clusters[sample.owners], np.float32(1)
    )
    counts = counts.compress(sizes >= _MIN_SHARE * sizes.mean(), axis=1)
    lift = counts / np.maximum(1, counts.sum(axis=0)) / (df / df.sum())[:, None]
    return np.minimum(np.rint(_AFFINITY_UNIT * np.log1p(lift / _SMOOTHING)), _MAX_AFFINITY).astype(np.int16)


def _nearest(table: np.ndarray, documents: Texts) -> np.ndarray:
    return np.concatenate([affinities(table, chunk).argmax(axis=1) for _, chunk in documents.chunks()])
