"""Builds the two indexes of the corpus text: exact terms and near matches."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from analysis import ANALYSERS, sentences
from lexical import Lexical, Saturation, Terms
from pieces import Pieces
from rows import Rows
from scipy import sparse
from task import unit
from tokenizers import Tokenizer

SIMILAR_PIECES = 32
# The input embeddings of unrelated pieces have cosines up to about this.
MIN_SIMILARITY = 0.2
BLOCK_PIECES = 1024


@dataclass(frozen=True)
class Sentences:
    texts: list[str]
    starts: np.ndarray

    @classmethod
    def of(cls, documents: Sequence[str]) -> Self:
        cut = [sentences(document) for document in documents]
        return cls([sentence for part in cut for sentence in part], np.cumsum([0, *map(len, cut)]))

    def by_document(self, counts: sparse.csr_array) -> sparse.csr_array:
        """Adds up the rows of each document's sentences."""
        members = np.arange(len(self.texts))
        return sparse.csr_array((np.ones(len(members), dtype=np.float32), members, self.starts)) @ counts


def count(texts: Iterable[Sequence[int]], width: int) -> sparse.csr_array:
    """Texts by terms."""
    terms = [np.asarray(text, dtype=np.uint32) for text in texts]
    starts = np.cumsum([0, *map(len, terms)])
    columns = np.concatenate([np.empty(0, dtype=np.int64), *terms])
    counts = sparse.csr_array((np.ones(len(columns), dtype=np.float32), columns, starts), (len(terms), width))
    counts.sum_duplicates()
    return counts


def unit_rows(counts: sparse.csr_array, weights: np.ndarray | None = None) -> sparse.csr_array:
    """Damped counts times the terms' weights, with rows of length 1."""
    matrix = counts.copy()
    matrix.data = (1 + np.log(matrix.data)) * (1 if weights is None else weights[matrix.indices])
    matrix.data /= np.sqrt(matrix.power(2).sum(axis=1)).repeat(np.diff(matrix.indptr))
    return matrix


def fit_lexical(
    documents: Sequence[str], cut: Sentences, queries: Sequence[str]
) -> tuple[Lexical, sparse.csr_array]:
    """The index, and the documents' unit TF-IDF vectors."""
    stems, counts = _fit_terms("stems", cut, queries)
    vectors = unit_rows(counts, stems.rarity)
    bm25 = counts.tocoo()
    bm25.data = stems.in_document(bm25.data, bm25.row)
    lexical = Lexical(
        stems=stems,
        others=tuple(_fit_terms(kind, cut, queries)[0] for kind in ANALYSERS if kind != "stems"),
        bm25_postings=Rows.of(bm25.T),
        cosine_postings=Rows.of(vectors.T),
        sentence_starts=cut.starts,
        log_lengths=np.log1p([len(document) for document in documents]),
    )
    return lexical, vectors


def fit_pieces(
    cut: Sentences, queries: Sequence[str], tokenizer: Tokenizer, embeddings: np.ndarray
) -> Pieces:
    def counted(texts: Sequence[str]) -> sparse.csr_array:
        return count(
            (tokenizer.encode(text, add_special_tokens=False).ids for text in texts), len(embeddings)
        )

    in_sentences = counted(cut.texts)
    return Pieces(
        tokenizer_json=tokenizer.to_str(),
        rarity=_rarity(cut.by_document(in_sentences), counted(queries)),
        similar=Rows.of(
            _similar(unit(embeddings - embeddings.mean(axis=0)), np.unique(in_sentences.indices))
        ),
        sentences=Rows.of(in_sentences),
    )


def _fit_terms(kind: str, cut: Sentences, queries: Sequence[str]) -> tuple[Terms, sparse.csr_array]:
    hashed = count(map(ANALYSERS[kind], [*cut.texts, *queries]), 2**32)
    # With the greatest digest at the end, every lookup lands inside the table.
    digests, columns = np.unique(np.append(hashed.indices, 2**32 - 1), return_inverse=True)
    counts = sparse.csr_array((hashed.data, columns[:-1], hashed.indptr), (hashed.shape[0], len(digests)))
    in_sentences, in_queries = counts[: len(cut.texts)], counts[len(cut.texts) :]
    in_documents = cut.by_document(in_sentences)
    terms = Terms(
        kind=kind,
        digests=digests.astype(np.uint32),
        # Terms that only the public queries have must weigh nothing, like those that only a new query has.
        rarity=_rarity(in_documents, in_queries) * (in_documents.sum(axis=0) > 0),
        counts=Rows.of(in_sentences),
        in_document=Saturation.of(in_documents.sum(axis=1), k1=1.2, b=0.75),
        # A sentence seldom repeats a term on purpose, and a long one is no less to the point.
        in_sentence=Saturation.of(in_sentences.sum(axis=1), k1=0.6, b=0.3),
    )
    return terms, in_documents


def _rarity(documents: sparse.csr_array, queries: sparse.csr_array) -> np.ndarray:
    """IDF that also discounts what queries often say: "what" is rare in a corpus, and still means nothing."""
    size, width = documents.shape
    in_documents = (np.bincount(documents.indices, minlength=width) + 0.5) / (size + 1)
    # Less one, so that a public query does not discount its own terms, which no new query could do.
    in_queries = np.maximum(np.bincount(queries.indices, minlength=width) - 1, 0) / max(queries.shape[0], 100)
    return -np.log(np.minimum(in_documents + in_queries, 0.99)).astype(np.float32)


def _similar(embeddings: np.ndarray, used: np.ndarray) -> sparse.csr_array:
    """For every piece, the closest of the `used` ones, from 0 for unrelated to 1 for the same."""
    targets = embeddings[used]
    blocks = []
    for start in range(0, len(embeddings), BLOCK_PIECES):
        cosines = embeddings[start : start + BLOCK_PIECES] @ targets.T
        last = -min(SIMILAR_PIECES, len(used))
        least = np.partition(cosines, last)[:, [last]] if len(used) else 0
        rows, columns = np.nonzero(cosines >= np.maximum(least, MIN_SIMILARITY))
        scores = (cosines[rows, columns] - MIN_SIMILARITY) / (1 - MIN_SIMILARITY)
        blocks.append(sparse.csr_array((scores, (rows, used[columns])), (len(cosines), len(embeddings))))
    return sparse.vstack(blocks)
