"""Writes documents and labelled queries in the sparse task's layout."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np

from searchgrade.formats.labels import write_qrels
from searchgrade.formats.writers import write_json, write_jsonl
from searchgrade.tasks.sparse.data.selection import Query
from searchgrade.terminal import progress_bar

DEPTH = 100
_CHUNK_DOCUMENTS = 5_000


@dataclass(frozen=True)
class Corpus:
    """Documents as sets of term numbers: row i holds `terms[offsets[i]:offsets[i + 1]]`.

    Ids are distinct, and so are the terms of one document. `terms` may be of any integer type.
    """

    doc_ids: Sequence[str]
    term_names: Sequence[str]
    offsets: np.ndarray
    terms: np.ndarray

    @classmethod
    def from_terms(cls, documents: Iterable[tuple[str, Iterable[str]]]) -> Self:
        """Read (id, term names) pairs once, keeping 4 bytes a term. Repeated terms are dropped."""
        numbers: dict[str, int] = {}
        doc_ids, offsets, terms = [], [0], array("I")
        for doc_id, names in documents:
            doc_ids.append(doc_id)
            terms.extend(numbers.setdefault(name, len(numbers)) for name in dict.fromkeys(names))
            offsets.append(len(terms))
        return cls(doc_ids, list(numbers), np.array(offsets), np.frombuffer(terms, np.uint32))

    def chunks(self) -> Iterator[tuple[int, Any]]:
        """Yield the first row and the document-by-term matrix of each run of rows."""
        import scipy.sparse  # slow to import, and a grading on verified data has no use for it

        for first in range(0, len(self.doc_ids), _CHUNK_DOCUMENTS):
            offsets = self.offsets[first : first + _CHUNK_DOCUMENTS + 1]
            terms = self.terms[offsets[0] : offsets[-1]]
            parts = np.ones(len(terms), bool), terms, offsets - offsets[0]
            yield first, scipy.sparse.csr_array(parts, shape=(len(offsets) - 1, len(self.term_names)))


class ExactSearch:
    """Ranks as the starter does: by the sum of float32 IDFs, and equal scores by document id."""

    def __init__(self, corpus: Corpus) -> None:
        self.doc_ids = corpus.doc_ids
        self.df = np.zeros(len(corpus.term_names), np.int64)
        for _, chunk in corpus.chunks():
            self.df += np.bincount(chunk.indices, minlength=len(self.df))
        self.numbers = {name: term for term, name in enumerate(corpus.term_names) if self.df[term]}
        self.starts = np.concatenate([[0], np.cumsum(self.df)])
        # Transposing in chunks keeps the peak near the size of the result.
        self.postings = np.empty(self.starts[-1], np.uint32)
        filled = self.starts[:-1].copy()
        for first, chunk in corpus.chunks():
            columns = chunk.tocsc()
            counts = np.diff(columns.indptr)
            places = np.repeat(filled - columns.indptr[:-1], counts) + np.arange(columns.nnz)
            self.postings[places] = columns.indices + first
            filled += counts

    def __call__(self, names: Iterable[str]) -> list[str]:
        """Return the ids of the best 100 documents that hold any of these terms."""
        scores = np.zeros(len(self.doc_ids))
        for term in {self.numbers[name] for name in names if name in self.numbers}:
            idf = float(np.float32(np.log1p(len(scores) / self.df[term])))
            np.add.at(scores, self.postings[self.starts[term] : self.starts[term + 1]], idf)
        # A sample's 100th score is a cheap lower bound on the true one.
        sample = np.sort(scores[::64])
        rows = np.flatnonzero(scores >= max(sample[-DEPTH] if len(sample) >= DEPTH else 0, 1e-9))
        if len(rows) > DEPTH:
            rows = rows[scores[rows] >= np.partition(scores[rows], -DEPTH)[-DEPTH]]
        ranked = sorted((-scores[row], self.doc_ids[row]) for row in rows.tolist())
        return [doc_id for _, doc_id in ranked[:DEPTH]]


def write_corpus(folder: Path, corpus: Corpus, search: ExactSearch) -> None:
    """Write `corpus.jsonl` and `validation/stats.json`."""
    term_stats = [{"term_id": name, "df": int(search.df[term])} for name, term in search.numbers.items()]
    write_jsonl(folder / "corpus.jsonl", _documents(corpus))
    write_json(
        folder / "validation" / "stats.json",
        {"document_count": len(corpus.doc_ids), "term_stats": term_stats},
    )


def _documents(corpus: Corpus) -> Iterator[dict[str, Any]]:
    names = np.array(corpus.term_names, object)
    rows = zip(corpus.doc_ids, pairwise(corpus.offsets), strict=True)
    for doc_id, (start, end) in progress_bar(rows, "Writing documents", len(corpus.doc_ids)):
        yield {"doc_id": doc_id, "terms": names.take(corpus.terms[start:end]).tolist()}


def write_split(folder: Path, queries: Sequence[Query]) -> None:
    write_jsonl(
        folder / "queries.jsonl",
        ({"query_id": query.query_id, "terms": list(dict.fromkeys(query.terms))} for query in queries),
    )
    write_qrels(folder / "qrels.tsv", {query.query_id: dict(query.grades) for query in queries})
