"""Checks a dataset in the alignment task's layout."""

from pathlib import Path

import numpy as np

from searchgrade.data import beir
from searchgrade.data.models import LocalModel
from searchgrade.data.request import Request
from searchgrade.data.source import CheckedCorpus, DataFolders, Split, among_by
from searchgrade.errors import GradingError
from searchgrade.formats.jsonl import Records, read_json
from searchgrade.formats.labels import ground_truth, labels_of
from searchgrade.formats.lines import require
from searchgrade.formats.vectors import require_finite
from searchgrade.portable.exclusion import Exclusions, normalise
from searchgrade.tasks.alignment.settings import AlignmentSettings


def read_exclusions(documents: Records) -> tuple[list[str], Exclusions]:
    doc_ids = documents.read_ids()
    return doc_ids, Exclusions(doc_ids, (record["text"] for _, record in documents))


def as_float32(path: Path, rows: int, spare: Path) -> tuple[Path, int]:
    """Return the file as finite float32, converted only if it is not that already, and a row's length."""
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


def check(request: Request[AlignmentSettings], located: DataFolders, spare: Path) -> CheckedCorpus:
    documents = beir.documents(located.corpus)
    doc_ids, exclusions = read_exclusions(documents)
    vectors, dimension = as_float32(require(located.corpus, "doc.npy"), len(doc_ids), spare / "doc.npy")
    models = {role: LocalModel(request, role).files for role in ("backbone", "teacher")}
    if (width := read_json(models["teacher"]["config.json"]).get("hidden_size", dimension)) != dimension:
        raise GradingError(
            f"doc.npy has {dimension} dimensions, but the teacher {request.options.teacher.model} "
            f"gives {width}. "
            "Set `alignment.teacher` to the model that made the vectors."
        )

    def read_split(folder: Path, spare: Path) -> Split:
        queries = Records(require(folder, "queries.jsonl"), ("query_id", "_id"), beir.with_text)
        texts = {name: record["text"] for name, record in queries}
        truth = ground_truth(require(folder, "ground_truth.jsonl"))
        labels = labels_of(truth)
        return Split(
            {name: {"text": text} for name, text in texts.items()},
            labels,
            {
                name: file.tidy_file(spare / name)
                for name, file in (("queries.jsonl", queries), ("ground_truth.jsonl", truth))
            },
        )

    def excluded(query_id: str, content: dict[str, str]) -> list[str]:
        return [doc_ids[row] for row in sorted(exclusions.rows(query_id, content["text"]))]

    files = {"doc.npy": vectors, "corpus.jsonl": documents.tidy_file(spare / "corpus.jsonl")}
    among = among_by(lambda content: normalise(content["text"]))
    return CheckedCorpus(doc_ids, files, read_split, among, excluded, models)
