"""Keyword queries for a corpus, drawn from its own words.

A query is what someone might type who half remembers a document: some of its words, and some from documents
that are close to it in meaning. It holds no text from outside the corpus, so there is nowhere to look its
answer up.
"""

import re
from collections import Counter
from collections.abc import Mapping

import numpy as np

from searchgrade.data.beir import Query
from searchgrade.store.private import Key

_WORD = re.compile(r"[^\W\d_]{3,}")
_WORDS_PER_QUERY = (7, 14)
# The Beta distribution of the share of a query's words that come from its own document.
_OWN_SHARE = (6, 4)
_NEIGHBOURS = 10


class QueryMaker:
    def __init__(self, texts: Mapping[str, str], vectors: np.ndarray) -> None:
        """Take the documents' texts by id, and their fixed vectors in the same order."""
        self._doc_ids, self._vectors = list(texts), vectors
        self._words = [sorted(set(_WORD.findall(text.lower()))) for text in texts.values()]
        self._documents_with = Counter(word for words in self._words for word in words)

    def queries(self, count: int, key: Key) -> list[Query]:
        """Return labelled queries. The key alone decides which queries these are."""
        return [self._query(key, number) for number in range(count)]

    def _query(self, key: Key, number: int) -> Query:
        rng = np.random.default_rng(key.number("query", number))
        row, length = int(rng.integers(len(self._words))), int(rng.integers(*_WORDS_PER_QUERY))
        closest = np.argsort(-(self._vectors @ self._vectors[row]), kind="stable")[: _NEIGHBOURS + 1]
        related = {word for other in closest for word in self._words[other]} - set(self._words[row])
        own = self._draw(rng, self._words[row], max(2, rng.binomial(length, rng.beta(*_OWN_SHARE))))
        words = own + self._draw(rng, sorted(related), length - len(own))
        text = " ".join(rng.permutation(words))
        return Query(f"q_{key.hex('id', number)[:16]}", text, {self._doc_ids[row]: 1})

    def _draw(self, rng: np.random.Generator, words: list[str], count: int) -> list[str]:
        """Return some of the words. People pick the telling words, so a rare one is the likelier."""
        if not words:
            return []
        weights = np.log1p(len(self._words) / np.array([self._documents_with[word] for word in words]))
        return list(rng.choice(words, min(count, len(words)), replace=False, p=weights / weights.sum()))
