"""Writers of the dense task's files, and the exact search that labels its queries."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import orjson

from searchgrade.errors import GradingError
from searchgrade.formats.writers import write_json, write_jsonl
from searchgrade.terminal import progress_bar

FLOAT32 = np.dtype("<f4")
RELEVANT_RANK = 3
_DEEPEST_TIE = 16
BLOCK_VALUES = 1 << 22  # the most numbers in one working array


def write_corpus(folder: Path, doc_ids: Iterable[str], blocks: Iterable[np.ndarray]) -> None:
    """Write vectors.f32, metadata.jsonl and vector_config.json. Both inputs are streamed."""
    _write_table(folder, "vectors.f32", "metadata.jsonl", "doc_id", doc_ids, blocks)


def write_split(
    folder: Path,
    query_ids: Sequence[str],
    vectors: np.ndarray,
    relevant: Sequence[Sequence[str]],
    texts: Sequence[str] | None = None,
) -> None:
    """Write the five files of validation/ or hidden/. Queries without words get an empty text."""
    _write_table(folder, "query_vectors.f32", "query_metadata.jsonl", "query_id", query_ids, [vectors])
    worded = zip(query_ids, [""] * len(query_ids) if texts is None else texts, strict=True)
    write_jsonl(folder / "queries.jsonl", ({"query_id": query, "text": text} for query, text in worded))
    labelled = zip(query_ids, relevant, strict=True)
    write_jsonl(
        folder / "ground_truth.jsonl",
        ({"query_id": query, "relevant_doc_ids": list(docs)} for query, docs in labelled),
    )


def corpus_shape(folder: Path) -> tuple[int, int]:
    config = orjson.loads((folder / "vector_config.json").read_bytes())
    return config["rows"], config["dimension"]


def doc_ids_at(folder: Path, rows: Sequence[int]) -> list[str]:
    """Return the ids of some rows, without holding all ids in memory."""
    wanted = set(rows)
    with (folder / "metadata.jsonl").open("rb") as file:
        found = {row: orjson.loads(line)["doc_id"] for row, line in enumerate(file) if row in wanted}
    return [found[row] for row in rows]


def rows_at(folder: Path, rows: Sequence[int]) -> Iterator[np.ndarray]:
    """Yield the vectors of these rows in blocks, without holding the corpus in memory."""
    _, dimension = corpus_shape(folder)
    row_bytes, step = dimension * FLOAT32.itemsize, max(1, BLOCK_VALUES // dimension)
    with (folder / "vectors.f32").open("rb") as file:
        for start in range(0, len(rows), step):
            parts = (
                os.pread(file.fileno(), row_bytes, row * row_bytes) for row in rows[start : start + step]
            )
            yield np.frombuffer(b"".join(parts), FLOAT32).reshape(-1, dimension)


def exact_top(corpus_folder: Path, queries: np.ndarray, k: int) -> np.ndarray:
    """Return each query's best min(k, rows) row numbers by inner product, ties in corpus order."""
    rows, dimension = corpus_shape(corpus_folder)
    k = min(k, rows)
    queries = np.asarray(queries, np.float32)
    best_scores = np.full((len(queries), k), -np.inf)
    best_rows = np.zeros((len(queries), k), np.int64)
    if not best_rows.size:
        return best_rows
    # BLAS rounds differently by position and by CPU, so it only nominates rows, and float64 ranks them.
    rounding = 4 * np.sqrt(dimension) * np.finfo(np.float32).eps * np.linalg.norm(queries, axis=1)
    step = max(k, BLOCK_VALUES // max(dimension, len(queries)))
    for start, block in _read_blocks(corpus_folder, step):
        scores = queries @ block.T
        bar = best_scores[:, -1] if start else np.partition(scores, -k, axis=1)[:, -k]
        bar = bar - rounding * np.sqrt(np.einsum("ij,ij->i", block, block).max())
        nominated = scores >= bar.astype(np.float32)[:, None]
        for query in np.flatnonzero(nominated.any(axis=1)):
            found = np.flatnonzero(nominated[query])
            precise = (block[found] * queries[query].astype(np.float64)).sum(axis=1)
            merged = np.concatenate([best_scores[query], precise])
            order = np.argsort(-merged, kind="stable")[:k]
            best_scores[query] = merged[order]
            best_rows[query] = np.concatenate([best_rows[query], start + found])[order]
    return best_rows


def third_neighbours(corpus_folder: Path, queries: np.ndarray) -> list[list[int]]:
    """Return each query's exact third row, and any later ones that float32 cannot tell from it."""
    found = []
    for query, rows in zip(queries, exact_top(corpus_folder, queries, _DEEPEST_TIE).tolist(), strict=True):
        vectors = np.vstack([*rows_at(corpus_folder, rows := rows[RELEVANT_RANK - 1 :])]).astype(np.float64)
        scores, rounding = vectors @ query, np.abs(vectors[0] * query).sum() * np.finfo(np.float32).eps
        found.append(
            [row for row, score in zip(rows, scores, strict=True) if scores[0] - score <= 2 * rounding]
        )
    return found


def _read_blocks(folder: Path, step: int) -> Iterator[tuple[int, np.ndarray]]:
    """Read rather than map: mapped pages would count towards this process's memory."""
    rows, dimension = corpus_shape(folder)
    path = folder / "vectors.f32"
    buffer = np.empty((min(step, rows), dimension), FLOAT32)
    with (
        path.open("rb") as file,
        progress_bar(total=rows, desc="exact search", unit="row", unit_scale=True) as progress,
    ):
        for start in range(0, rows, step):
            block = buffer[: rows - start]
            if file.readinto(block.data) != block.nbytes:
                raise GradingError(f"{path} holds fewer than {rows:,} rows of {dimension}. Write it again.")
            yield start, block
            progress.update(len(block))


def _write_table(
    folder: Path, vectors: str, metadata: str, id_field: str, ids: Iterable[str], blocks: Iterable[np.ndarray]
) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    rows, dimension, normalized = 0, 0, True
    with (folder / vectors).open("wb") as file:
        for given in blocks:
            block = np.ascontiguousarray(given, FLOAT32)
            if block.ndim != 2 or (rows and block.shape[1] != dimension):
                raise GradingError(
                    f"{folder / vectors}: rows of one length expected, got shape {block.shape}."
                )
            squares = np.einsum("ij,ij->i", block, block)
            if not np.isfinite(squares).all():
                row = rows + int(np.argmin(np.isfinite(squares)))
                raise GradingError(
                    f"{folder / vectors}: row {row} is not finite. Check the encoder's output."
                )
            normalized &= bool(np.allclose(squares, 1, atol=2e-3))
            rows, dimension = rows + len(block), block.shape[1]
            file.write(block.data)
    if not rows * dimension:
        raise GradingError(f"{folder / vectors} would be empty. At least one vector is needed.")

    named = 0

    def records() -> Iterator[dict[str, int | str]]:
        nonlocal named
        for name in ids:
            yield {"row_id": named, id_field: name}
            named += 1

    write_jsonl(folder / metadata, records())
    if named != rows:
        raise GradingError(f"{folder}: {rows:,} vectors but {named:,} ids. Each vector needs one id.")
    write_json(
        folder / "vector_config.json",
        {
            "file": vectors,
            "dtype": "float32",
            "rows": rows,
            "dimension": dimension,
            "metric": "inner_product",
            "normalized": normalized,
            "row_order": metadata,
        },
    )
