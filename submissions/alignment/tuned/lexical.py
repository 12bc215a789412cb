"""Evidence from the terms that a query shares with a document, and with its best sentence."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import Self

import numpy as np
from analysis import ANALYSERS, sentences
from rows import Features, Pool, Rows


@dataclass(frozen=True)
class Saturation:
    """BM25 without its IDF, for each of a set of texts."""

    k1: float
    damping: np.ndarray

    @classmethod
    def of(cls, lengths: np.ndarray, k1: float, b: float) -> Self:
        return cls(k1, k1 * (1 - b + b * lengths / max(lengths.mean(), 1)))

    def __call__(self, counts: np.ndarray, texts: np.ndarray) -> np.ndarray:
        return counts * (self.k1 + 1) / (counts + self.damping[texts])


@dataclass(frozen=True)
class Query:
    """A text's known terms. Its weights have length 1, so that long and short queries score alike."""

    terms: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True)
class Terms:
    """One kind of term, counted in each sentence."""

    kind: str
    digests: np.ndarray
    rarity: np.ndarray
    counts: Rows
    in_document: Saturation
    in_sentence: Saturation

    def weigh(self, text: str) -> Query:
        counts = Counter(sorted(ANALYSERS[self.kind](text)))
        digests = np.array(list(counts), dtype=np.uint32)
        terms = self.digests.searchsorted(digests)
        known = self.digests[terms] == digests
        terms = terms[known]
        weights = (1 + np.log(np.array(list(counts.values()))[known])) * self.rarity[terms]
        return Query(terms, weights / (math.sqrt(weights @ weights) or 1))

    def match(self, query: Query, pool: Pool) -> tuple[np.ndarray, np.ndarray]:
        """Candidates by query terms, saturated but not weighted; and the BM25 of each sentence."""
        holders, slots, counts = self.counts.find(pool.sentences, query.terms)
        gains = self.in_sentence(counts, pool.sentences[holders]) * query.weights[slots]
        shape = len(pool.rows), len(query.terms)
        totals = np.bincount(pool.owners[holders] * shape[1] + slots, counts, math.prod(shape)).reshape(shape)
        return self.in_document(totals, pool.rows[:, None]), np.bincount(holders, gains, len(pool.sentences))


@dataclass(frozen=True)
class Lexical:
    stems: Terms
    others: tuple[Terms, ...]
    # Stems by documents, for finding candidates.
    bm25_postings: Rows
    cosine_postings: Rows
    sentence_starts: np.ndarray
    log_lengths: np.ndarray

    def search(self, stems: Query) -> Features:
        """Scores of every document."""
        return {
            "stems": self.bm25_postings.combine(stems.terms, stems.weights),
            "stems_cosine": self.cosine_postings.combine(stems.terms, stems.weights),
        }

    def features(self, text: str, stems: Query, pool: Pool) -> Features:
        by_term, by_sentence = self.stems.match(stems, pool)
        # A text's first sentence tends to be its title or its claim.
        opening = sentences(text)[0]
        lead = stems if opening == text else self.stems.weigh(opening)
        features = {
            "stems_sentence": pool.best_sentence(by_sentence),
            "document_lead": by_sentence[pool.leads],
            "query_lead": by_term[:, stems.terms.searchsorted(lead.terms)] @ lead.weights,
            "length": self.log_lengths[pool.rows],
            "length_gap": np.abs(self.log_lengths[pool.rows] - math.log1p(len(text))),
        }
        for terms in self.others:
            query = terms.weigh(text)
            by_term, by_sentence = terms.match(query, pool)
            features[terms.kind] = by_term @ query.weights
            features[f"{terms.kind}_sentence"] = pool.best_sentence(by_sentence)
        return features
