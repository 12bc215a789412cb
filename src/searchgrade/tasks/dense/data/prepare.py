"""The dense task's data from each origin."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from searchgrade.data import beir
from searchgrade.data.aliases import Aliases
from searchgrade.data.models import LocalModel
from searchgrade.data.request import Request
from searchgrade.data.source import DataFolders, DataSource
from searchgrade.formats.jsonl import Records, read_json
from searchgrade.formats.writers import write_json
from searchgrade.store import bundle
from searchgrade.store.digests import file_digest
from searchgrade.store.private import Key
from searchgrade.tasks.dense.data import generate, layout
from searchgrade.tasks.dense.data.check import check
from searchgrade.tasks.dense.settings import DenseSettings

ROWS = {"demo": 200_000, "full": 1_500_000}
TOP_K = 3
_BLOCK_QUERIES = 2048


def generated(request: Request[DenseSettings]) -> DataFolders:
    options, seed = request.options, request.settings.seed
    shape = {"rows": options.documents or ROWS[request.settings.dataset], "dimension": options.dimension}
    recipe = (shape, seed, bundle.files_code(generate.__file__, layout.__file__))
    corpus = request.derived("corpus", recipe, lambda out: generate.generate_corpus(out, **shape, seed=seed))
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


def _shuffled_corpus(
    request: Request[DenseSettings], documents: Records, aliases: Aliases, model: LocalModel
) -> Path:
    """Encode the documents once, in the user's order, and return a copy in the order of the aliases."""

    def encode(out: Path) -> None:
        texts = (beir.titled(record) for _, record in documents)
        layout.write_corpus(out, list(documents.ids), model.encode(texts, len(documents.ids), queries=False))

    def shuffle(out: Path) -> None:
        layout.write_corpus(out, aliases.documents.values(), layout.rows_at(encoded, aliases.source_rows))

    writers = bundle.files_code(beir.__file__, layout.__file__)
    recipe = (file_digest(documents.path), model.recipe, writers)
    encoded = request.derived("encoded", recipe, encode)
    return request.derived("shuffled", (recipe, request.data_code), shuffle)


def _write_split(folder: Path, split: Sequence[tuple[beir.Query, np.ndarray]]) -> None:
    queries, vectors = zip(*split, strict=True)
    ids, texts = [query.query_id for query in queries], [query.text for query in queries]
    layout.write_split(folder, ids, np.vstack(vectors), [query.relevant for query in queries], texts)


def imported(request: Request[DenseSettings], folder: Path) -> DataFolders:
    model, documents, options = LocalModel(request, "encoder"), beir.documents(folder), request.options
    aliases = beir.aliases_of(documents)
    # The queries come first, so that a bad line in them is not found only after an hour of encoding.
    pool, notes = beir.labelled_queries(folder, documents.ids, request.settings.seed)
    corpus, doc_ids = _shuffled_corpus(request, documents, aliases, model), list(aliases.documents)

    def found_exactly(candidates: list[beir.Query], wanted: int) -> tuple[list[Any], int]:
        """Return the queries with a relevant document in their exact top, and how many were tried."""
        kept: list[tuple[beir.Query, np.ndarray]] = []
        tried, step = 0, min(_BLOCK_QUERIES, max(256, 2 * wanted))
        while len(kept) < wanted and (block := candidates[tried : tried + step]):
            vectors = np.vstack(list(model.encode((query.text for query in block), len(block), queries=True)))
            best = layout.exact_top(corpus, vectors, TOP_K)
            for query, vector, rows in zip(block, vectors, best, strict=True):
                if {doc_ids[row] for row in rows} & set(query.relevant):
                    kept.append((query, vector))
            tried += len(block)
        return kept, tried

    def write_public(out: Path) -> None:
        kept, tried = found_exactly(pool, options.queries + options.public_queries)
        public = beir.public_share(kept, request)
        _write_split(out, [(query.under(aliases, request.public_key), vector) for query, vector in public])
        note = (
            f"Kept {len(kept):,} of the {tried:,} queries tried ({len(pool):,} in all): those with a "
            f"relevant document in their exact top {TOP_K}."
        )
        write_json(out / "import.json", {"note": note, "public": [query.query_id for query, _ in public]})

    def write_hidden(out: Path, key: Key) -> None:
        kept, _ = found_exactly(beir.hidden_candidates(pool, found["public"], key), options.queries)
        _write_split(out, kept[: options.queries])

    recipe = (beir.recipe(request, folder), model.recipe, request.data_code)
    public = request.derived("public", recipe, write_public)
    found = read_json(public / "import.json")
    return DataFolders(
        corpus, public, request.hidden_split(recipe, write_hidden), [*notes, found["note"]], aliases
    )


DATA = DataSource(generated, imported, check)
