"""The alignment task as a submission sees it: arguments, files, exact search and output."""

import argparse
import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from encoder import EncoderSettings
from exclusion import Exclusions

MODELS = Path("/task/models")
# Queries scored by one matrix product: enough to be fast, few enough for a large corpus to fit in memory.
BLOCK_QUERIES = 256

Ranking = tuple[np.ndarray, np.ndarray]
"""Corpus rows, best first, and their scores."""


@dataclass(frozen=True)
class Texts:
    ids: list[str]
    texts: list[str]


@dataclass(frozen=True)
class Corpus(Texts):
    vectors: np.ndarray

    @cached_property
    def exclusions(self) -> Exclusions:
        return Exclusions(self.ids, self.texts)

    def excluded(self, queries: Texts) -> list[list[int]]:
        """For each query, the rows that it may not return."""
        return [
            sorted(self.exclusions.rows(*query)) for query in zip(queries.ids, queries.texts, strict=True)
        ]


def build_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="build.sh")
    for flag in ("--doc-vectors", "--corpus", "--index-dir"):
        parser.add_argument(flag, type=Path, required=True)
    return parser.parse_args()


def run_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="run.sh")
    for flag in ("--doc-vectors", "--queries", "--output"):
        parser.add_argument(flag, type=Path, required=True)
    parser.add_argument("--top-k", type=int, default=1)
    arguments = parser.parse_args()
    if arguments.top_k < 1:
        parser.error("--top-k must be at least 1")
    return arguments


def index_dir() -> Path:
    """What build.sh wrote. The benchmark's own verifier runs no build, so there it must ship as `index`."""
    named = Path(os.environ.get("INDEX_DIR", "/task/index"))
    for folder in (named, Path(__file__).with_name("index")):
        if folder.is_dir():
            return folder
    raise SystemExit(f"There is no index at {named}. Run build.sh, and name its folder in INDEX_DIR.")


def backbone(normalize: bool = True) -> tuple[Path, EncoderSettings]:
    """The model folder and settings that the grader names, else the only model there is."""
    settings = EncoderSettings(
        **{"normalize": normalize} | json.loads(os.environ.get("ENCODER_SETTINGS") or "{}")
    )
    if named := os.environ.get("BACKBONE_DIR"):
        return Path(named), settings
    folders = [path for path in MODELS.glob("*") if path.is_dir()]
    if len(folders) != 1:
        raise SystemExit(f"{MODELS} holds {len(folders)} models; name one in BACKBONE_DIR.")
    return folders[0], settings


def read_jsonl(path: Path) -> Iterator[dict[str, Any]]:
    with path.open("rb") as file:
        yield from (json.loads(line) for line in file if not line.isspace())


def _read_texts(path: Path, id_keys: tuple[str, ...]) -> Texts:
    ids, texts = [], []
    for record in read_jsonl(path):
        ids.append(str(next(record[key] for key in id_keys if key in record)))
        texts.append(record["text"])
    return Texts(ids, texts)


def read_queries(path: Path) -> Texts:
    return _read_texts(path, ("query_id", "_id"))


def read_corpus(doc_vectors: Path, corpus: Path | None = None) -> Corpus:
    """The documents with their fixed vectors. The text lies beside the vectors unless it is named."""
    documents = _read_texts(corpus or doc_vectors.with_name("corpus.jsonl"), ("id", "_id", "doc_id"))
    vectors = np.load(doc_vectors).astype(np.float32, copy=False)
    if len(vectors) != len(documents.ids):
        raise SystemExit(f"{doc_vectors} has {len(vectors)} rows for {len(documents.ids)} documents.")
    return Corpus(documents.ids, documents.texts, vectors)


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def best(scores: np.ndarray, excluded: list[int], count: int) -> np.ndarray:
    """The allowed rows with the highest scores, best first, ties in corpus order."""
    scores = scores.copy()
    scores[excluded] = -np.inf
    count = min(count, len(scores) - len(excluded))
    if count == 0:
        return np.empty(0, dtype=np.intp)
    rows = np.flatnonzero(scores >= np.partition(scores, -count)[-count])
    return rows[np.argsort(-scores[rows], kind="stable")[:count]]


def exact_search(corpus: Corpus, queries: Texts, vectors: np.ndarray, top_k: int) -> Iterator[Ranking]:
    excluded = corpus.excluded(queries)
    for start in range(0, len(vectors), BLOCK_QUERIES):
        block = slice(start, start + BLOCK_QUERIES)
        for scores, banned in zip(vectors[block] @ corpus.vectors.T, excluded[block], strict=True):
            rows = best(scores, banned, top_k)
            yield rows, scores[rows]


def write_results(path: Path, corpus: Corpus, queries: Texts, rankings: Iterable[Ranking]) -> None:
    with path.open("w", encoding="utf-8") as file:
        for query_id, (rows, scores) in zip(queries.ids, rankings, strict=True):
            results = [
                {"doc_id": corpus.ids[row], "score": score}
                for row, score in zip(rows.tolist(), scores.tolist(), strict=True)
            ]
            file.write(json.dumps({"query_id": query_id, "results": results}) + "\n")
