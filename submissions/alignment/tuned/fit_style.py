"""Learns from the public labels whether a text reads like an answer or like a query.

Where the corpus holds both kinds, such as questions and replies, a query's nearest documents are often other
queries. Where it holds one kind, the ranker finds this score useless and gives it no weight.
"""

import re
from collections.abc import Sequence

import numpy as np
from analysis import digest, sentences, words
from fit_text import count, unit_rows
from scipy import sparse

BUCKETS = 1 << 18
ALPHA = 1.0
OPENING_WORDS = 8
SEPARATOR = re.compile(r"\W+")


def describe(texts: Sequence[str]) -> sparse.csr_array:
    """A row of surface features for each text. Its four groups weigh the same."""
    groups = [
        unit_rows(count(([digest(mark) % BUCKETS for mark in group(text)] for text in texts), BUCKETS))
        for group in (words, _opening, _punctuation, _outline)
    ]
    return sparse.hstack(groups, format="csr")


def answer_scores(documents: sparse.csr_array, answers: np.ndarray, queries: sparse.csr_array) -> np.ndarray:
    """For each document, about 1 if it resembles those at the rows `answers`, and -1 if the `queries`."""
    examples = sparse.vstack([documents[answers], queries], format="csr")
    targets = np.repeat([1.0, -1.0], [len(answers), queries.shape[0]])
    # Ridge regression in its dual form, as there are far fewer examples than features. The 1 is an intercept.
    kernel = (examples @ examples.T).toarray() + 1 + ALPHA * np.eye(len(targets))
    duals = np.linalg.solve(kernel, targets)
    return documents @ (examples.T @ duals) + duals.sum()


def _opening(text: str) -> list[str]:
    return words(text)[:OPENING_WORDS]


def _punctuation(text: str) -> list[str]:
    return [separator for separator in SEPARATOR.findall(text) if separator != " "]


def _outline(text: str) -> list[str]:
    marks = _punctuation(text) or [""]
    lead = sentences(text)[0]
    return [
        f"first {marks[0]}",
        f"last {marks[-1]}",
        f"lead ends {'' if lead[-1:].isalnum() else lead[-1:]}",
        f"lead size {len(lead).bit_length()}",
        f"size {(len(text) ** 2).bit_length()}",
    ]
