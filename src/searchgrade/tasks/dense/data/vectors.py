"""The dense task's data from a file of vectors alone, labelled by exact search."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from searchgrade.data import beir
from searchgrade.data.request import Request
from searchgrade.data.source import DataFolders
from searchgrade.errors import GradingError
from searchgrade.formats.matrices import Matrix, open_vectors
from searchgrade.store.digests import file_digest
from searchgrade.store.private import Key
from searchgrade.tasks.dense.data import layout
from searchgrade.tasks.dense.settings import DenseSettings
from searchgrade.terminal import progress_bar

_METRICS = {"angular": "cosine", "cosine": "cosine", "euclidean": "euclidean", "dot": "inner_product"}
_HELD_OUT_ROWS, _SAMPLE_ROWS = 1000, 2000
_MOST_ROWS = 20_000_000


@dataclass(frozen=True)
class _Transform:
    """Two maps after which the inner product orders the documents as the data's own metric does."""

    documents: Callable[[np.ndarray], np.ndarray]
    queries: Callable[[np.ndarray], np.ndarray]


def _unit(block: np.ndarray) -> np.ndarray:
    lengths = np.sqrt(np.einsum("ij,ij->i", block, block, dtype=np.float64))
    return np.asarray(block / np.where(lengths, lengths, 1).astype(np.float32)[:, None])


def _euclidean(vectors: Matrix) -> _Transform:
    """Use that the nearest x to q has the highest q·x - |x|²/2, whose second term becomes one more column.

    The data is centred first, or an offset would take all the digits of float32.
    """
    rows = np.unique(np.linspace(0, vectors.rows - 1, _SAMPLE_ROWS).astype(int)).tolist()
    sample = np.vstack([*vectors.blocks(rows)])
    centre = sample.mean(axis=0, dtype=np.float64).astype(np.float32)

    def half_squares(centred: np.ndarray) -> np.ndarray:
        return np.asarray(np.einsum("ij,ij->i", centred, centred, dtype=np.float64) / 2)

    typical = half_squares(sample - centre)
    # This gives the new column a like size in documents and queries.
    scale = np.float32(max(typical.std(), typical.mean() / vectors.dimension) ** 0.5 or 1)

    def documents(block: np.ndarray) -> np.ndarray:
        last = (typical.mean() - half_squares(centred := block - centre)) / scale
        return np.column_stack([centred, last.astype(np.float32)])

    return _Transform(documents, lambda block: np.column_stack([block - centre, np.full(len(block), scale)]))


def _transform(metric: str, vectors: Matrix) -> _Transform:
    if metric == "euclidean":
        return _euclidean(vectors)
    return _Transform(_unit, _unit) if metric == "cosine" else _Transform(np.asarray, np.asarray)


def _metric(path: Path, declared: str | None, options: DenseSettings) -> str:
    if options.metric != "auto" or declared is None:
        return "inner_product" if options.metric == "auto" else options.metric
    if declared.lower() not in _METRICS:
        raise GradingError(
            f"{path} is for the distance {declared!r:.40}, which no inner product can stand in for."
        )
    return _METRICS[declared.lower()]


def _queries(path: Path, vectors: Matrix) -> Matrix:
    file = open_vectors(path)
    if (queries := file.queries or file.vectors).dimension != vectors.dimension:
        raise GradingError(f"{path} has {queries.dimension} dimensions, and the corpus {vectors.dimension}.")
    return queries


def _pool(queries: Matrix, is_held_out: bool, request: Request[DenseSettings]) -> list[int]:
    """Return the rows from which both splits are drawn, in an order that the seed decides."""
    wanted = request.options.queries + request.options.public_queries
    count = min(max(_HELD_OUT_ROWS, 2 * wanted), queries.rows // 10 if is_held_out else queries.rows)
    if count < 2:
        raise GradingError(
            f"{queries.path} has only {queries.rows} rows, which is too few for two splits of queries."
        )
    drawn = np.random.default_rng(request.public_key.number("pool")).choice(
        queries.rows, count, replace=False
    )
    return [int(row) for row in drawn]


def _distinct(queries: Matrix, pool: list[int]) -> list[int]:
    """Return one row of each vector, or a public query could give a hidden one away. Zero is no query."""
    rows = zip(pool, (vector for block in queries.blocks(pool) for vector in block), strict=True)
    return list({hash(vector.tobytes()): row for row, vector in rows if vector.any()}.values())


def from_vectors(request: Request[DenseSettings], path: Path) -> DataFolders:
    """Return the folders. A document's id is its row in the user's file, and a query's is `q` and its row."""
    options, file = request.options, open_vectors(path)
    vectors, metric = file.vectors, _metric(path, file.distance, options)
    given = (
        _queries(options.query_vectors or path, vectors) if options.query_vectors or file.queries else None
    )
    if not layout.RELEVANT_RANK <= vectors.rows <= _MOST_ROWS:
        raise GradingError(f"{path} has {vectors.rows:,} rows, and must have 3 to {_MOST_ROWS:,}.")
    queries, transform = given or vectors, _transform(metric, vectors)
    drawn = _pool(queries, not given, request)
    is_kept = np.ones(vectors.rows, bool)
    is_kept[[] if given else drawn] = False
    kept, pool = np.flatnonzero(is_kept).astype(np.int32), _distinct(queries, drawn)
    count = beir.public_count(len(pool), options.public_queries, options.queries)

    def documents() -> Iterator[np.ndarray]:
        with progress_bar(total=vectors.rows, desc="converting vectors", unit="row", unit_scale=True) as bar:
            start = 0
            for block in vectors.blocks():
                yield transform.documents(block[is_kept[start : start + len(block)]])
                start += len(block)
                bar.update(len(block))

    def write_split(out: Path, rows: list[int]) -> None:
        asked = transform.queries(np.vstack([*queries.blocks(rows)]))
        relevant = [[str(kept[row]) for row in found] for found in layout.third_neighbours(corpus, asked)]
        layout.write_split(out, [f"q{row}" for row in rows], asked, relevant)

    def write_hidden(out: Path, key: Key) -> None:
        write_split(out, sorted(pool[count:], key=lambda row: key.number("order", row))[: options.queries])

    recipe = (file_digest(path), metric, not given and sorted(drawn), request.data_code)
    corpus = request.derived(
        "vectors", recipe, lambda out: layout.write_corpus(out, map(str, kept), documents())
    )
    of_splits = (recipe, file_digest(queries.path), pool, count)
    public = request.derived("public", of_splits, lambda out: write_split(out, pool[:count]))
    source = (
        "come with the data" if given else f"are among {len(drawn):,} rows that were held out of the corpus"
    )
    notes = [
        f"The queries {source}. Each one's label is its exact third neighbour by `dense.metric` {metric}."
    ]
    hidden = request.hidden_split((of_splits, options.queries), write_hidden)
    return DataFolders(corpus, public, hidden, notes, doc_ids=pa.array(kept).cast(pa.string()))
