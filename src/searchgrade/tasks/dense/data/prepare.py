"""The dense task's data from each origin."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from searchgrade.data import beir, given_vectors
from searchgrade.data.models import LocalModel
from searchgrade.data.request import Origin, Request
from searchgrade.data.source import DataFolders, DataSource
from searchgrade.errors import GradingError
from searchgrade.formats.jsonl import Records, read_json
from searchgrade.formats.lines import find
from searchgrade.formats.matrices import HDF5_SUFFIXES
from searchgrade.formats.writers import write_json
from searchgrade.store import bundle
from searchgrade.store.digests import file_digest
from searchgrade.store.private import Key
from searchgrade.tasks.dense.data import generate, layout
from searchgrade.tasks.dense.data.check import check
from searchgrade.tasks.dense.data.vectors import from_vectors
from searchgrade.tasks.dense.settings import DenseSettings

ROWS = {"demo": 200_000, "full": 1_500_000}
TOP_K = 3
_BLOCK_QUERIES = 2048
_FIX_FOR_GIVEN_VECTORS = (
    "The queries need vectors of the same model: name it in `dense.encoder`, or add a queries.npy with a row "
    "for each query. To encode the documents anew, set `dense.given_vectors` to ignore."
)


def generated(request: Request[DenseSettings]) -> DataFolders:
    options, seed = request.options, request.settings.seed
    rows, dimension = options.documents or ROWS[request.settings.dataset], options.dimension
    recipe = (rows, dimension, seed, bundle.files_code(generate.__file__, layout.__file__))
    corpus = request.derived(
        "corpus", recipe, lambda out: generate.generate_corpus(out, rows=rows, dimension=dimension, seed=seed)
    )
    write = functools.partial(generate.generate_split, corpus, seed=seed)
    public = request.derived(
        "public",
        (recipe, options.public_queries, request.public_key.digest),
        lambda out: write(out, queries=options.public_queries, key=request.public_key),
    )
    hidden = request.hidden_split(
        (recipe, options.queries), lambda out, key: write(out, queries=options.queries, key=key)
    )
    return DataFolders(corpus, public, hidden)


def _given_documents(request: Request[DenseSettings], folder: Path) -> Path | None:
    return find(folder, "doc.npy") if request.options.given_vectors == "use" else None


def _given_queries(request: Request[DenseSettings], folder: Path) -> Path | None:
    return _given_documents(request, folder) and (
        request.options.query_vectors or find(folder, "queries.npy")
    )


def extras(request: Request[DenseSettings]) -> list[str]:
    """Return the optional parts of searchgrade that this data needs."""
    files = filter(None, (request.folder, request.options.query_vectors))
    encodes = request.origin is Origin.BEIR and request.folder and not _given_queries(request, request.folder)
    return (
        ["encoders"]
        if encodes
        else ["hdf5"]
        if any(one.suffix.lower() in HDF5_SUFFIXES for one in files)
        else []
    )


@dataclass(frozen=True)
class _Source:
    """Where the vectors of a collection of texts come from."""

    recipe: object
    documents: Callable[[Sequence[int]], Iterable[np.ndarray]]
    """Takes places in the user's corpus."""
    queries: Callable[[Sequence[beir.Query]], Iterable[np.ndarray]]
    notes: list[str]


def _source(request: Request[DenseSettings], folder: Path, documents: Records) -> _Source:
    """Return the folder's own vectors as far as it has them, and the encoder's for the rest."""
    model = LocalModel(request, "encoder")

    def encode_corpus(out: Path) -> None:
        texts = (beir.titled(record) for _, record in documents)
        layout.write_corpus(out, list(documents.ids), model.encode(texts, len(documents.ids), queries=False))

    def encode_queries(queries: Sequence[beir.Query]) -> Iterable[np.ndarray]:
        return model.encode((query.text for query in queries), len(queries), queries=True)

    if not (file := _given_documents(request, folder)):
        recipe = (
            beir.files_digest(documents.files),
            model.recipe,
            bundle.files_code(beir.__file__, layout.__file__),
        )
        encoded = request.derived("encoded", recipe, encode_corpus)
        return _Source(recipe, functools.partial(layout.rows_at, encoded), encode_queries, model.notes)

    vectors, rows = given_vectors.rows_of(file, documents)

    def of_documents(places: Sequence[int]) -> Iterable[np.ndarray]:
        return vectors.blocks([rows[at] for at in places])

    if not (queries_file := _given_queries(request, folder)):
        given_vectors.require_made_by(model, vectors, rows, documents, _FIX_FOR_GIVEN_VECTORS)
        note = f"The documents' vectors are those of {file.name}."
        return _Source((file_digest(file), model.recipe), of_documents, encode_queries, [note, *model.notes])
    (records := beir.query_records(folder)).read_ids()
    asked, asked_rows = given_vectors.rows_of(queries_file, records)
    if asked.dimension != vectors.dimension:
        raise GradingError(
            f"{queries_file} has {asked.dimension} dimensions, and {file.name} {vectors.dimension}."
        )
    row_of = dict(zip(records.ids, asked_rows, strict=True))
    return _Source(
        (file_digest(file), file_digest(queries_file)),
        of_documents,
        lambda queries: asked.blocks([row_of[query.query_id] for query in queries]),
        [f"The vectors are those of {file.name} and {queries_file.name}."],
    )


def _write_split(folder: Path, split: Sequence[tuple[beir.Query, np.ndarray]]) -> None:
    queries, vectors = zip(*split, strict=True)
    ids, texts = [query.query_id for query in queries], [query.text for query in queries]
    layout.write_split(folder, ids, np.vstack(vectors), [query.relevant for query in queries], texts)


def imported(request: Request[DenseSettings], folder: Path) -> DataFolders:
    documents, options = beir.documents(folder), request.options
    aliases = beir.aliases_of(documents)
    # The queries come first, so that a bad line in them is not found only after an hour of encoding.
    pool, notes = beir.distinct_queries(folder, documents.ids, request.settings.seed)
    source, users_ids, seen_ids = (
        _source(request, folder, documents),
        [*aliases.documents],
        [*aliases.documents.values()],
    )
    corpus = request.derived(
        "shuffled",
        (beir.files_digest(documents.files), source.recipe, request.data_code),
        lambda out: layout.write_corpus(out, seen_ids, source.documents(aliases.source_rows)),
    )

    def answerable(queries: Sequence[beir.Query]) -> Iterator[tuple[beir.Query, np.ndarray]]:
        """Yield those with a relevant document in their exact top. With no labels, the third is that."""
        vectors = np.vstack([*source.queries(queries)])
        if not pool[0].grades:
            for query, vector, rows in zip(
                queries, vectors, layout.third_neighbours(corpus, vectors), strict=True
            ):
                yield replace(query, grades={users_ids[row]: 1 for row in rows}), vector
            return
        for query, vector, best in zip(
            queries, vectors, layout.exact_top(corpus, vectors, TOP_K), strict=True
        ):
            grades = aliases.grades(query.grades)
            if any(grades.get(seen_ids[row], 0) > 0 for row in best):
                yield query, vector

    def found_exactly(candidates: list[beir.Query], wanted: int) -> tuple[list[Any], int]:
        """Return enough answerable queries if there are, and how many were tried."""
        kept: list[tuple[beir.Query, np.ndarray]] = []
        tried, step = 0, min(_BLOCK_QUERIES, max(256, 2 * wanted))
        while len(kept) < wanted and (block := candidates[tried : tried + step]):
            kept += answerable(block)
            tried += len(block)
        return kept, tried

    def write_public(out: Path) -> None:
        kept, tried = found_exactly(pool, options.queries + options.public_queries)
        public = beir.public_share(kept, request)
        _write_split(out, [(query.under(aliases, request.public_key), vector) for query, vector in public])
        note = (
            f"Kept {len(kept):,} of the {tried:,} queries tried ({len(pool):,} in all): those with a "
            f"relevant document in their exact top {TOP_K}."
            if pool[0].grades
            else "The folder has no labels, so each query's is its exact third neighbour."
        )
        write_json(out / "import.json", {"note": note, "public": [query.query_id for query, _ in public]})

    def write_hidden(out: Path, key: Key) -> None:
        kept, _ = found_exactly(beir.hidden_candidates(pool, found["public"], key), options.queries)
        _write_split(out, kept[: options.queries])

    recipe = (beir.recipe(request, folder), source.recipe, request.data_code)
    public = request.derived("public", recipe, write_public)
    found = read_json(public / "import.json")
    return DataFolders(
        corpus,
        public,
        request.hidden_split(recipe, write_hidden),
        [*notes, *source.notes, found["note"]],
        aliases,
    )


DATA = DataSource(generated, imported, check, from_vectors)
