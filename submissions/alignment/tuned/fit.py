"""Fits the engine to a corpus, a backbone and the public queries."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import task
from analysis import sentences
from engine import Engine, Evidence, Style
from fit_style import answer_scores, describe
from fit_text import Sentences, fit_lexical, fit_pieces
from lexical import Lexical
from neighbours import Neighbours
from pieces import Pieces
from projection import Projection
from ranker import Ranker
from tokenizers import Tokenizer

MIN_QUERIES = 32
# Two dozen weights need no more, and the style model's cost is cubic in this.
MAX_QUERIES = 2000
MIN_STYLE_LABELS = 20
STYLE_FOLDS = 10


@dataclass(frozen=True)
class Examples:
    """The public queries, each with the corpus rows that answer it."""

    queries: task.Texts
    relevant: list[list[int]]


@dataclass(frozen=True)
class Words:
    """What the documents' words give, with their unit TF-IDF vectors."""

    lexical: Lexical
    vectors: Any
    pieces: Pieces | None


def read_split(folder: Path, corpus: task.Corpus) -> Examples:
    """A folder like validation/. Missing files mean no queries, or no labels."""
    path, labels = folder / "queries.jsonl", folder / "ground_truth.jsonl"
    queries = task.read_queries(path) if path.is_file() else task.Texts([], [])
    records = task.read_jsonl(labels) if labels.is_file() else ()
    answers = {str(record["query_id"]): map(str, record["relevant_doc_ids"]) for record in records}
    rows = {doc_id: row for row, doc_id in enumerate(corpus.ids)}
    relevant = [[rows[doc] for doc in answers.get(query, ()) if doc in rows] for query in queries.ids]
    return Examples(queries, relevant)


def read_examples(folder: Path, corpus: task.Corpus) -> Examples:
    """The public split, filled up with unlabelled sentences if too small to show the features' scales."""
    public = read_split(folder, corpus)
    missing = min(MIN_QUERIES - len(public.relevant), len(corpus.texts))
    rows = np.linspace(0, len(corpus.texts) - 1, max(missing, 0)).astype(int)
    # Under its own document's id, a sentence cannot find itself, which no real query would.
    ids = public.queries.ids + [corpus.ids[row] for row in rows]
    texts = public.queries.texts + [sentences(corpus.texts[row])[0] for row in rows]
    relevant = public.relevant + [[] for _ in rows]
    return Examples(task.Texts(ids[:MAX_QUERIES], texts[:MAX_QUERIES]), relevant[:MAX_QUERIES])


def fit_words(
    corpus: task.Corpus, queries: list[str], tokenizer: Tokenizer | None, piece_embeddings: np.ndarray
) -> Words:
    cut = Sentences.of(corpus.texts)
    pieces = fit_pieces(cut, queries, tokenizer, piece_embeddings) if tokenizer else None
    return Words(*fit_lexical(corpus.texts, cut, queries), pieces)


def fit_evidence(corpus: task.Corpus, encoded: np.ndarray | None, words: Words | None) -> Evidence:
    """`encoded` has the backbone's vectors of the documents. None of them ends up in the index."""
    projections = None
    spaces: dict[str, Any] = {}
    if encoded is not None:
        projections = (
            Projection.backward(encoded, corpus.vectors),
            Projection.forward(encoded, corpus.vectors),
        )
        spaces["dense"] = projections[0].documents(corpus.vectors)
    if words is None:
        return Evidence(projections, None, None, Neighbours.fit(spaces))
    return Evidence(
        projections, words.lexical, words.pieces, Neighbours.fit(spaces | {"stems_cosine": words.vectors})
    )


def fit_engine(corpus: task.Corpus, evidence: Evidence, examples: Examples, vectors: np.ndarray) -> Engine:
    """Learns the style and the ranker. `vectors` are the backbone's, of the examples' queries."""
    style, held_out = _fit_styles(corpus, examples, learn=evidence.lexical is not None)
    features, marks = [], []
    for number, candidates in enumerate(evidence.gather(corpus, examples.queries, vectors)):
        if len(candidates.rows):
            features.append(evidence.with_context(candidates, held_out[number % STYLE_FOLDS]))
            marks.append(np.isin(candidates.rows, examples.relevant[number]))
    return Engine(evidence, style, Ranker.fit(features, marks))


def _fit_styles(corpus: task.Corpus, examples: Examples, *, learn: bool) -> tuple[Style, list[Style]]:
    """The style from all labels, and one without each fold.

    The ranker must see a query's answer scored by a model that never met it, or it would trust style blindly.
    """
    labelled = np.flatnonzero([bool(rows) for rows in examples.relevant])
    if not learn or len(labelled) < MIN_STYLE_LABELS:
        neutral = Style(np.zeros(len(corpus.texts)))
        return neutral, [neutral] * STYLE_FOLDS
    documents, queries = describe(corpus.texts), describe(examples.queries.texts)

    def style(numbers: np.ndarray) -> Style:
        answers = np.array([examples.relevant[number][0] for number in numbers], dtype=int)
        return Style(answer_scores(documents, answers, queries[numbers]))

    return style(labelled), [style(labelled[labelled % STYLE_FOLDS != fold]) for fold in range(STYLE_FOLDS)]
