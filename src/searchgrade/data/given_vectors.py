"""A doc.npy that comes with the data: its rows, and whether the named model made them."""

from collections import deque
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from searchgrade.data import beir
from searchgrade.data.models import LocalModel
from searchgrade.errors import GradingError
from searchgrade.formats.jsonl import Records
from searchgrade.formats.matrices import Matrix, open_vectors
from searchgrade.store import bundle
from searchgrade.store.digests import file_digest

_CHECKED_DOCUMENTS = 16
_LEAST_COSINE = 0.9
"""Another cut of long texts, or another way to join title and text, stays above this in the median."""


def rows_of(path: Path, documents: Records) -> tuple[Matrix, list[int]]:
    """Return the vectors, and the row of each document. A repeated line may have a row of its own."""
    vectors, count = open_vectors(path).vectors, len(documents.ids)
    if vectors.rows not in (count, count + len(documents.repeats)):
        raise GradingError(
            f"{path} has {vectors.rows:,} rows, but there are {count:,} in {documents.path.name}."
        )
    skipped = set(documents.repeats) if vectors.rows > count else set()
    return vectors, [row for row in range(vectors.rows) if row not in skipped]


def _cosines(made: np.ndarray, given: np.ndarray) -> np.ndarray:
    lengths = np.outer(np.linalg.norm(made, axis=1), np.linalg.norm(given, axis=1))
    return np.asarray(made @ given.T / np.maximum(lengths, 1e-30))


def _mismatch(model: LocalModel, versions: set[tuple[str, ...]], given: np.ndarray) -> str | None:
    """Say how the vectors differ from the model's, unless they fit one of the versions of the texts."""
    if model.dimension != given.shape[1]:
        return f"it has {given.shape[1]} dimensions, and the model gives {model.dimension}"
    best = -1.0
    for texts in versions:
        cosines = _cosines(np.vstack([*model.encode(texts, len(texts), queries=False)]), given)
        typical = float(np.median(own := cosines.diagonal()))
        # Some models give all texts a high cosine, so each must also be closest to its own row.
        if typical >= _LEAST_COSINE and np.mean(own >= cosines.max(axis=1) - 1e-3) >= 0.85:
            return None
        best = max(best, typical)
    return f"{len(given)} documents, encoded again, do not match their rows (median cosine {best:.2f})"


def require_made_by(
    model: LocalModel, vectors: Matrix, rows: Sequence[int], documents: Records, fix: str
) -> None:
    """Raise GradingError unless a few documents, encoded again, give their rows."""

    def compare(_: Path) -> None:
        deque(vectors.blocks(), 0)  # which names a row that is not finite
        places = set(np.linspace(0, len(rows) - 1, _CHECKED_DOCUMENTS).astype(int).tolist())
        chosen = {rows[at]: record for at, (_, record) in enumerate(documents) if at in places}
        chosen = {row: record for row, record in chosen.items() if record["text"]} or chosen
        versions = {
            tuple(map(form, chosen.values())) for form in (beir.titled, lambda record: record["text"])
        }
        if cause := _mismatch(model, versions, vectors.take(list(chosen))):
            raise GradingError(
                f"{vectors.path} is not from {model.settings.model}, or is in another order than the corpus: "
                f"{cause}. {fix}"
            )

    recipe = (file_digest(vectors.path), beir.files_digest(documents.files), model.recipe)
    model.request.derived("compared", (recipe, bundle.files_code(__file__)), compare)
