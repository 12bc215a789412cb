"""Evidence from the terms that a query shares with a document, and with its best sentence."""

import math
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from analysis import ANALYSERS, sentences
from rows import Features, Rows, expand, group_max


@dataclass(frozen=True)
class Terms:
    """One kind of term, with its BM25 saturation in each document and in each sentence."""

    kind: str
    digests: np.ndarray
    rarity: np.ndarray
    documents: Rows
    sentences: Rows

    def weigh(self, text: str) -> tuple[np.ndarray, np.ndarray]:
        """A text's known terms, and their weights as a unit vector, so that long and short queries compare."""
        counts = Counter(ANALYSERS[self.kind](text))
        digests = np.array(list(counts), dtype=np.uint32)
        terms = self.digests.searchsorted(digests)
        known = self.digests[terms] == digests
        terms = terms[known]
        weights = (1 + np.log(np.array(list(counts.values()))[known])) * self.rarity[terms]
        return terms, weights / (math.sqrt(weights @ weights) or 1)

    def dot(self, query: tuple[np.ndarray, np.ndarray], matrix: Rows, rows: np.ndarray) -> np.ndarray:
        terms, weights = query
        self._scratch[terms] = weights
        products = matrix.dot(rows, self._scratch)
        self._scratch[terms] = 0
        return products

    @cached_property
    def _scratch(self) -> np.ndarray:
        # Kept between queries: there are millions of terms, and a query sets a few.
        return np.zeros(len(self.digests), dtype=np.float32)


@dataclass(frozen=True)
class Lexical:
    stems: Terms
    others: tuple[Terms, ...]
    # Stems by documents, for finding candidates.
    bm25_postings: Rows
    cosine_postings: Rows
    sentence_starts: np.ndarray
    log_lengths: np.ndarray

    def search(self, text: str) -> Features:
        """Scores of every document."""
        terms, weights = self.stems.weigh(text)
        size = len(self.log_lengths)
        return {
            "stems": self.bm25_postings.combine(terms, weights, size),
            "stems_cosine": self.cosine_postings.combine(terms, weights, size),
        }

    def features(self, text: str, rows: np.ndarray) -> Features:
        own_sentences, owners = expand(self.sentence_starts, rows)
        stems = self.stems.weigh(text)
        in_sentences = self.stems.dot(stems, self.stems.sentences, own_sentences)
        # A text's first sentence tends to be its title or its claim.
        lead = sentences(text)[0]
        lead_stems = stems if lead == text else self.stems.weigh(lead)
        features = {
            "stems_sentence": group_max(in_sentences, owners, len(rows)),
            "document_lead": in_sentences[owners.searchsorted(np.arange(len(rows)))],
            "query_lead": self.stems.dot(lead_stems, self.stems.documents, rows),
            "length": self.log_lengths[rows],
            "length_gap": np.abs(self.log_lengths[rows] - math.log1p(len(text))),
        }
        for terms in self.others:
            query = terms.weigh(text)
            features[terms.kind] = terms.dot(query, terms.documents, rows)
            in_sentences = terms.dot(query, terms.sentences, own_sentences)
            features[f"{terms.kind}_sentence"] = group_max(in_sentences, owners, len(rows))
        return features
