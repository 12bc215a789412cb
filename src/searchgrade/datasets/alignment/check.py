"""Checks a dataset in the alignment task's layout."""

from pathlib import Path

import numpy as np
import orjson

from searchgrade.datasets import beir
from searchgrade.datasets.jsonl import Records, read_json
from searchgrade.datasets.labels import ground_truth, labels_of
from searchgrade.datasets.layout import Checked, Located, Split
from searchgrade.datasets.models import LocalModel
from searchgrade.datasets.request import Request
from searchgrade.datasets.text import require
from searchgrade.datasets.vectors import require_finite
from searchgrade.errors import GradingError
from searchgrade.portable.exclusion import Exclusions


def read_exclusions(documents: Records) -> tuple[list[str], Exclusions]:
    doc_ids = documents.read_ids()
    return doc_ids, Exclusions(doc_ids, (record["text"] for _, record in documents))


def _doc_vectors(path: Path, rows: int, spare: Path) -> tuple[Path, int]:
    """The file as rows of float32, converted only if it is not that already, and their length."""
    try:
        vectors = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, EOFError) as error:
        raise GradingError(
            f"{path} is not a whole, uncompressed NumPy array ({error}). Save it again."
        ) from error
    if vectors.ndim != 2 or vectors.dtype.kind != "f" or not vectors.size:
        raise GradingError(
            f"{path} holds {vectors.dtype} of shape {vectors.shape}, and must hold rows of floats."
        )
    if len(vectors) != rows:
        raise GradingError(f"{path} has {len(vectors):,} rows, but the corpus has {rows:,} documents.")
    usable = path
    if vectors.dtype != "<f4" or not vectors.flags.c_contiguous:
        converted = np.lib.format.open_memmap(usable := spare, "w+", "<f4", vectors.shape)
        converted[:] = vectors
        vectors = converted
    require_finite(usable, vectors.shape[1], vectors.offset, called=path)
    return usable, vectors.shape[1]


def check(request: Request, located: Located, spare: Path) -> Checked:
    documents = beir.documents(located.corpus)
    doc_ids, exclusions = read_exclusions(documents)
    given = located.doc_vectors or require(located.corpus, "doc.npy")
    vectors, dimension = _doc_vectors(given, len(doc_ids), spare / "doc.npy")
    models = {role: LocalModel(request, role).files for role in ("backbone", "teacher")}
    if (width := read_json(models["teacher"]["config.json"]).get("hidden_size", dimension)) != dimension:
        raise GradingError(
            f"{given} has {dimension} dimensions, but the teacher {request.options.teacher.model} "
            f"gives {width}. "
            "Set `alignment.teacher` to the model that made the vectors."
        )

    def read_split(folder: Path, spare: Path) -> Split:
        queries = Records(require(folder, "queries.jsonl"), ("query_id", "_id"), beir.with_text)
        texts = {name: record["text"] for name, record in queries}
        truth = ground_truth(require(folder, "ground_truth.jsonl"))
        labels = labels_of(truth)
        return Split(
            {name: orjson.dumps({"query_id": name, "text": text}) for name, text in texts.items()},
            labels,
            {
                name: file.tidy_file(spare / name)
                for name, file in (("queries.jsonl", queries), ("ground_truth.jsonl", truth))
            },
            {
                name: [doc_ids[row] for row in sorted(exclusions.rows(name, text))]
                for name, text in texts.items()
            },
        )

    files = {"doc.npy": vectors, "corpus.jsonl": documents.tidy_file(spare / "corpus.jsonl")}
    return Checked(doc_ids, files, read_split, models)
