"""Checks a dataset in the alignment task's layout."""

from pathlib import Path

import numpy as np

from searchgrade.data import beir, given_vectors
from searchgrade.data.models import LocalModel
from searchgrade.data.request import Origin, Request
from searchgrade.data.source import CheckedCorpus, DataFolders, Split, among_by
from searchgrade.formats.jsonl import Records
from searchgrade.formats.labels import ground_truth, labels_of
from searchgrade.formats.lines import require
from searchgrade.formats.matrices import Matrix
from searchgrade.formats.vectors import require_finite
from searchgrade.formats.writers import write_npy
from searchgrade.portable.exclusion import Exclusions, normalise
from searchgrade.tasks.alignment.settings import AlignmentSettings


def _as_float32(vectors: Matrix, spare: Path) -> Path:
    """Return the file as finite float32, converted only if it is not that already."""
    given = np.lib.format.open_memmap(vectors.path, mode="r")
    if given.dtype == "<f4" and given.flags.c_contiguous:
        require_finite(vectors.path, vectors.dimension, given.offset)
        return vectors.path
    write_npy(spare, (vectors.rows, vectors.dimension), vectors.blocks())
    return spare


def require_made_by_teacher(
    request: Request[AlignmentSettings], vectors: Matrix, rows: list[int], documents: Records
) -> None:
    if request.options.teacher:
        fix = "Name its model in `alignment.teacher` or, if that is not at hand, set `alignment.max_seconds`."
        given_vectors.require_made_by(LocalModel(request, "teacher"), vectors, rows, documents, fix)


def check(request: Request[AlignmentSettings], located: DataFolders, spare: Path) -> CheckedCorpus:
    documents = Records(require(located.corpus, "corpus.jsonl"), ("id", "_id", "doc_id"), beir.with_text)
    doc_ids = documents.read_ids()
    exclusions = Exclusions(doc_ids, (record["text"] for _, record in documents))
    given, rows = given_vectors.rows_of(require(located.corpus, "doc.npy"), documents)
    vectors = _as_float32(given, spare / "doc.npy")
    models = {role: LocalModel(request, role) for role in request.options.models()}
    # The official models are pinned, and take minutes to load.
    is_official = request.origin is Origin.OFFICIAL
    trusted = {role for role, model in models.items() if is_official and model.settings.pooling != "auto"}
    encoders = {
        role: (one.asked if role in trusted else one.resolved).as_given() for role, one in models.items()
    }
    if request.origin in (Origin.FOLDER, Origin.OFFICIAL) and "teacher" not in trusted:
        require_made_by_teacher(request, given, rows, documents)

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
    notes = models["teacher"].notes if "teacher" in models.keys() - trusted else []
    among = among_by(lambda content: normalise(content["text"]))
    return CheckedCorpus(
        doc_ids,
        files,
        read_split,
        among,
        excluded,
        {role: model.files for role, model in models.items()},
        notes=notes,
        encoders=encoders,
    )
