"""Checks a dataset in the dense task's layout."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from searchgrade.data.request import Request
from searchgrade.data.source import CheckedCorpus, DataFolders, Split
from searchgrade.errors import GradingError
from searchgrade.formats.jsonl import Record, Records, field, read_json
from searchgrade.formats.labels import ground_truth, labels_of
from searchgrade.formats.lines import find, require
from searchgrade.formats.vectors import require_finite
from searchgrade.formats.writers import write_json
from searchgrade.tasks.dense.settings import DenseSettings

CONFIG = "vector_config.json"
# A copy that went through float16 is still closer than this to its original.
_SAME_COSINE = 1 - 1e-6


@dataclass(frozen=True)
class _Vectors:
    ids: list[str] | pa.Array
    dimension: int
    files: dict[str, Path]


def _config(path: Path, vectors_name: str) -> Record:
    config = read_json(path)
    try:
        if min(field(config, "rows", int), field(config, "dimension", int)) < 1:
            raise ValueError("`rows` and `dimension` must be at least 1")
        for key, wanted in (("file", vectors_name), ("dtype", "float32"), ("metric", "inner_product")):
            if config.setdefault(key, wanted) != wanted:
                raise ValueError(f"`{key}` is {config[key]!r:.60}, and must be {wanted!r}")
    except ValueError as error:
        raise GradingError(f"{path}: {error}.") from error
    return config


def _vectors(folder: Path, vectors_name: str, metadata_name: str, id_key: str, spare: Path) -> _Vectors:
    config, vectors = _config(require(folder, CONFIG), vectors_name), require(folder, vectors_name)
    rows, dimension = config["rows"], config["dimension"]
    if (size := vectors.stat().st_size) != rows * dimension * 4:
        raise GradingError(
            f"{vectors} has {size:,} bytes, but {CONFIG} says {rows:,} rows of {dimension} uncompressed "
            f"float32, which is {rows * dimension * 4:,}."
        )

    def in_order(record: Record) -> Record:
        if field(record, "row_id", int) != len(metadata.ids):
            raise ValueError(f"`row_id` is {record['row_id']}, and must be {len(metadata.ids)}, its place")
        return record

    metadata = Records(require(folder, metadata_name), (id_key,), in_order)
    ids = metadata.read_ids()
    if len(ids) != rows:
        raise GradingError(f"{metadata.path} has {len(ids):,} rows, but {CONFIG} says {rows:,}.")
    require_finite(vectors, dimension)
    write_json(spare / CONFIG, config)
    tidy_metadata = metadata.tidy_file(spare / metadata_name)
    return _Vectors(
        ids, dimension, {vectors_name: vectors, metadata_name: tidy_metadata, CONFIG: spare / CONFIG}
    )


def _among(vectors: Sequence[bytes], others: Sequence[bytes]) -> list[bool]:
    def directions(rows: Sequence[bytes]) -> np.ndarray:
        matrix = np.array([np.frombuffer(row, "<f4") for row in rows], np.float64)
        return matrix / np.maximum(np.linalg.norm(matrix, axis=1, keepdims=True), 1e-300)

    known = directions(others)
    blocks = np.array_split(directions(vectors), -(-len(vectors) // 256))
    return [bool(best >= _SAME_COSINE) for block in blocks for best in (block @ known.T).max(axis=1)]


def check(request: Request[DenseSettings], located: DataFolders, spare: Path) -> CheckedCorpus:
    if located.doc_ids is None:
        corpus = _vectors(located.corpus, "vectors.f32", "metadata.jsonl", "doc_id", spare)
    else:
        files = {name: located.corpus / name for name in ("vectors.f32", "metadata.jsonl", CONFIG)}
        corpus = _Vectors(located.doc_ids, read_json(files[CONFIG])["dimension"], files)
    if len(corpus.ids) < 3:
        raise GradingError(f"{located.corpus} has {len(corpus.ids)} documents, and each answer needs 3.")

    def read_split(folder: Path, spare: Path) -> Split:
        queries = _vectors(folder, "query_vectors.f32", "query_metadata.jsonl", "query_id", spare)
        if queries.dimension != corpus.dimension:
            raise GradingError(
                f"{folder} has {queries.dimension} dimensions, and the corpus {corpus.dimension}."
            )
        truth = ground_truth(require(folder, "ground_truth.jsonl"))
        labels = labels_of(truth)
        files = queries.files | {"ground_truth.jsonl": truth.tidy_file(spare / "ground_truth.jsonl")}
        if path := find(folder, "queries.jsonl"):
            texts = Records(path, ("query_id", "_id", "id"))
            texts.read_ids()
            files["queries.jsonl"] = texts.tidy_file(spare / "queries.jsonl")
        with files["query_vectors.f32"].open("rb") as file:
            return Split({name: file.read(4 * corpus.dimension) for name in queries.ids}, labels, files)

    return CheckedCorpus(corpus.ids, corpus.files, read_split, _among)
