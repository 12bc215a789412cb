"""Puts documents on one topic next to each other, with a k-means whose centres are term distributions."""

import numpy as np
from scipy.sparse import csr_array

# Each round assigns a new sample, of this many documents for each group, to the last round's centres.
_SAMPLES = (100, 100, 100, 200, 200, 400)
_MOST_GROUPS = 256
# A centre is one part the group's terms to this many parts the whole's. Less lets big groups swallow
# their neighbours, and more leaves topics split.
_SMOOTHING = 4
_CHUNK_DOCUMENTS = 20_000


def by_topic(documents: csr_array, group_size: int, rng: np.random.Generator) -> np.ndarray:
    """An order of the documents. They are grouped, and each large group is grouped again."""
    total = documents.shape[0]
    count = min(_MOST_GROUPS, total // group_size)
    groups = _groups(documents, count, rng) if count > 1 else np.zeros(total, np.int64)
    order, sizes = np.argsort(groups, kind="stable"), np.bincount(groups)
    for members in np.split(order, np.cumsum(sizes)):
        if 2 * group_size <= len(members) <= 0.9 * total:  # copies of one document never come apart
            members[:] = members[by_topic(documents[members], group_size, rng)]
    return order


def _groups(documents: csr_array, count: int, rng: np.random.Generator) -> np.ndarray:
    total, width = documents.shape

    def some(wanted: int) -> csr_array:
        return documents[rng.choice(total, min(wanted, total), replace=False)]

    usual = np.bincount(some(_SAMPLES[-1] * count).indices, minlength=width) + 1
    usual = (usual / usual.sum()).astype(np.float32)[:, None]

    def centres(sample: csr_array, groups: np.ndarray) -> np.ndarray:
        cells = sample.indices * count + groups.repeat(np.diff(sample.indptr))
        counts = np.bincount(cells, minlength=width * count).astype(np.float32).reshape(width, count)
        return np.log1p(counts / np.maximum(1, counts.sum(axis=0)) / (_SMOOTHING * usual))

    table = centres(some(count), np.arange(count))
    for size in _SAMPLES:
        sample = some(size * count)
        table = centres(sample, _nearest(sample, table))
    return _nearest(documents, table)


def _nearest(documents: csr_array, table: np.ndarray) -> np.ndarray:
    firsts = range(0, documents.shape[0], _CHUNK_DOCUMENTS)
    return np.concatenate(
        [(documents[first : first + _CHUNK_DOCUMENTS] @ table).argmax(axis=1) for first in firsts]
    )
