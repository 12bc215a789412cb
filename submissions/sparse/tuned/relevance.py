"""How likely each exact result is to be relevant, which tells what it costs to lose it.

A few hundred labels hold too few deep results to count losses by. They are enough to fit two numbers: how
fast the chance falls with the score, and how often a relevant document lies deep whatever the scores are.
"""

from pathlib import Path

import numpy as np

# A result's chance is in proportion to its score to one of these powers, or for one of these shares of the
# queries to 1 / rank. Every pair counts as far as it explains the labels, so with none they all count alike.
_POWERS = np.geomspace(3, 96, 21)
_STRAY_SHARES = np.linspace(0.02, 0.98, 25)


def chances(rows: np.ndarray, scores: np.ndarray, relevant: list[list[int]]) -> np.ndarray:
    """For each query and rank, the chance that this is the relevant result, if one of them is."""
    shares = scores / np.maximum(1, scores[:, :1])
    by_score = _as_chances(shares ** _POWERS[:, None, None])
    by_rank = _as_chances((shares > 0) / np.arange(1, shares.shape[1] + 1))
    is_relevant = np.zeros(shares.shape, bool)
    for marks, found, labelled in zip(is_relevant, rows, relevant, strict=False):
        marks[:] = np.isin(found, labelled)
    is_relevant &= shares > 0
    strays = _STRAY_SHARES[:, None, None]
    fits = np.log((1 - strays) * by_score[:, is_relevant] + strays * by_rank[is_relevant]).sum(axis=2)
    beliefs = np.exp(fits - np.logaddexp.reduce(fits, axis=None))
    return (
        np.tensordot((1 - _STRAY_SHARES) @ beliefs, by_score, 1) + (_STRAY_SHARES @ beliefs).sum() * by_rank
    )


def _as_chances(odds: np.ndarray) -> np.ndarray:
    return odds / np.maximum(1, odds.sum(axis=-1, keepdims=True))


def read_labels(path: Path, query_ids: list[str], doc_ids: list[str]) -> list[list[int]]:
    """The relevant rows of each query. `doc_ids` are in the order of the rows."""
    rows = {doc_id: row for row, doc_id in enumerate(doc_ids)}
    relevant: dict[str, list[int]] = {query_id: [] for query_id in query_ids}
    for line in path.read_text().splitlines()[1:] if path.exists() else ():
        match line.split("\t"):
            case query_id, doc_id, grade if query_id in relevant and doc_id in rows and float(grade) > 0:
                relevant[query_id].append(rows[doc_id])
    return [relevant[query_id] for query_id in query_ids]
