"""The alignment task's data from each origin."""

import functools
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

import numpy as np

from searchgrade.data import beir, given_vectors
from searchgrade.data.aliases import Aliases
from searchgrade.data.label_checks import counted
from searchgrade.data.models import LocalModel
from searchgrade.data.request import Request
from searchgrade.data.source import DataFolders, DataSource
from searchgrade.errors import GradingError
from searchgrade.formats.jsonl import Record, Records, key_of
from searchgrade.formats.lines import find
from searchgrade.formats.writers import write_jsonl, write_npy
from searchgrade.portable.exclusion import Exclusions
from searchgrade.store import bundle
from searchgrade.store.digests import file_digest
from searchgrade.store.private import Key
from searchgrade.tasks.alignment.data import docstrings
from searchgrade.tasks.alignment.data.check import check, require_made_by_teacher
from searchgrade.tasks.alignment.data.generate import QueryMaker
from searchgrade.tasks.alignment.settings import AlignmentSettings

DOCUMENTS = {"demo": 1200, "full": 8674}


def _write_split(folder: Path, queries: Sequence[beir.Query]) -> None:
    write_jsonl(folder / "queries.jsonl", ({"query_id": one.query_id, "text": one.text} for one in queries))
    truth = ({"query_id": one.query_id, "relevant_doc_ids": one.relevant} for one in queries)
    write_jsonl(folder / "ground_truth.jsonl", truth)


def _body(document: Record) -> str:
    """Return what the task knows of a document: its text or, if that is empty, its title."""
    return str(document["text"] if document["text"].strip() else beir.titled(document))


def _encoded(request: Request[AlignmentSettings], documents: Records) -> Path:
    if not request.options.teacher:
        raise GradingError("With `max_seconds` there is no teacher, so the data must come with its doc.npy.")
    teacher, count = LocalModel(request, "teacher"), len(documents.ids)

    def encode(out: Path) -> None:
        blocks = teacher.encode((_body(record) for _, record in documents), count, queries=False)
        write_npy(out / "doc.npy", (count, teacher.dimension), blocks)

    return (
        request.derived("encoded", (beir.files_digest(documents.files), teacher.recipe), encode) / "doc.npy"
    )


def _shuffled_corpus(
    request: Request[AlignmentSettings], documents: Records, aliases: Aliases, given: Path | None
) -> Path:
    """Return a folder with the documents and their vectors under the aliases. Other fields are left out."""
    vectors, rows = given_vectors.rows_of(given or _encoded(request, documents), documents)
    if given:
        require_made_by_teacher(request, vectors, rows, documents)

    def shuffle(out: Path) -> None:
        shuffled = vectors.blocks([rows[at] for at in aliases.source_rows])
        write_npy(out / "doc.npy", (len(rows), vectors.dimension), shuffled)
        records = documents.read_all()
        lines = (
            {key_of(records[name], *beir.DOC_ID_KEYS): alias}
            | ({"title": records[name]["title"] or ""} if "title" in records[name] else {})
            | {"text": _body(records[name])}
            for name, alias in aliases.documents.items()
        )
        write_jsonl(out / "corpus.jsonl", lines)

    recipe = (beir.files_digest(documents.files), file_digest(vectors.path), request.data_code)
    return request.derived("shuffled", recipe, shuffle)


def generated(request: Request[AlignmentSettings]) -> DataFolders:
    """Return the demo's folders.

    `full` has as many documents as the official corpus, or as many as the packages give.
    """
    count, options = DOCUMENTS[request.settings.dataset], request.options
    sources = [version(name) for name in docstrings.PACKAGES]
    recipe = (count, sources, bundle.files_code(docstrings.__file__))
    documents = beir.documents(
        request.derived("docstrings", recipe, lambda out: docstrings.write_corpus(out, count))
    )
    corpus = _shuffled_corpus(request, documents, beir.aliases_of(documents), None)

    @functools.cache
    def maker() -> QueryMaker:
        texts = {name: record["text"] for name, record in beir.documents(corpus)}
        return QueryMaker(texts, np.load(corpus / "doc.npy"))

    public = request.derived(
        "public",
        (corpus.name, request.settings.seed, options.public_queries),
        lambda out: _write_split(out, maker().queries(options.public_queries, request.public_key)),
    )
    hidden = request.hidden_split(
        (corpus.name, options.queries),
        lambda out, key: _write_split(out, maker().queries(options.queries, key)),
    )
    note = "The documents are docstrings of the installed packages, and the queries are generated keywords."
    return DataFolders(corpus, public, hidden, [note])


def imported(request: Request[AlignmentSettings], folder: Path) -> DataFolders:
    documents = beir.documents(folder)
    doc_ids = documents.read_ids()
    exclusions = Exclusions(doc_ids, (_body(record) for _, record in documents))
    pool, notes = beir.distinct_queries(folder, documents.ids, request.settings.seed)
    if not pool[0].grades:
        raise GradingError(f"{folder} has no qrels/test.tsv or qrels.tsv, and this task needs labels.")

    def is_barred(query: beir.Query) -> bool:
        own_id = "" if query.query_id in query.relevant else query.query_id  # see Aliases.query
        return {doc_ids[row] for row in exclusions.rows(own_id, query.text)}.issuperset(query.relevant)

    barred = dict.fromkeys(query.query_id for query in pool if is_barred(query))
    notes += counted(barred, "Queries left out because each relevant document has their own text")
    pool = [query for query in pool if query.query_id not in barred]
    public, aliases = beir.public_share(pool, request), beir.aliases_of(documents, own_id_is_excluded=True)

    def write_public(out: Path) -> None:
        _write_split(out, [query.under(aliases, request.public_key) for query in public])

    def write_hidden(out: Path, key: Key) -> None:
        candidates = beir.hidden_candidates(pool, (query.query_id for query in public), key)
        _write_split(out, candidates[: request.options.queries])

    recipe = (beir.recipe(request, folder), request.data_code)
    return DataFolders(
        _shuffled_corpus(request, documents, aliases, find(folder, "doc.npy")),
        request.derived("public", recipe, write_public),
        request.hidden_split(recipe, write_hidden),
        notes,
        aliases,
    )


DATA = DataSource(generated, imported, check)
