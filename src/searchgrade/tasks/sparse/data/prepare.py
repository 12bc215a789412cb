"""The sparse task's data from each origin."""

import functools
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import regex

from searchgrade.data import beir
from searchgrade.data.aliases import Aliases
from searchgrade.data.request import Request
from searchgrade.data.source import DataFolders, DataSource
from searchgrade.formats.jsonl import read_json
from searchgrade.formats.writers import write_json
from searchgrade.portable.exclusion import normalise
from searchgrade.store.private import Key
from searchgrade.tasks.sparse.data.check import check
from searchgrade.tasks.sparse.data.generate import NDCG_GATE, RECALL_GATE, Generator
from searchgrade.tasks.sparse.data.layout import Corpus, ExactSearch, write_corpus, write_split
from searchgrade.tasks.sparse.data.selection import Query, Selection, select
from searchgrade.tasks.sparse.settings import SparseSettings

DOCUMENTS = {"demo": 200_000, "full": 1_000_000}
# These scripts put no space between words, so each character is a term.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_TERM = regex.compile(rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+")


def terms_of(text: str) -> list[str]:
    return _TERM.findall(normalise(text))


def generated(request: Request[SparseSettings]) -> DataFolders:
    options, seed = request.options, request.settings.seed
    documents = options.documents or DOCUMENTS[request.settings.dataset]
    generator = functools.cache(lambda: Generator(documents, seed))

    def write_public(out: Path) -> None:
        generator().write_corpus(out)
        generator().write_split(out / "validation", options.public_queries, request.public_key)

    recipe = (documents, seed, request.data_code)
    corpus = request.derived("corpus", (recipe, options.public_queries), write_public)
    hidden = request.hidden_split(
        (recipe, options.queries), lambda out, key: generator().write_split(out, options.queries, key)
    )
    return DataFolders(corpus, corpus / "validation", hidden)


def imported(request: Request[SparseSettings], folder: Path) -> DataFolders:
    documents, options = beir.documents(folder), request.options
    documents.read_ids()
    pool, notes = beir.labelled_queries(folder, documents.ids, request.settings.seed)
    query_texts = {normalise(query.text) for query in pool}
    labelled = {doc for query in pool for doc in query.grades}

    def texts() -> Iterator[tuple[str, str]]:
        for name, record in documents:
            # This task has no exclusion rule, so a copy of a query would always take its first place.
            if name in labelled or normalise(record["text"]) not in query_texts:
                yield name, beir.titled(record)

    aliases = Aliases.of(texts())
    if copies := len(documents.ids) - len(aliases.documents):
        notes.append(f"{copies:,} unlabelled documents are copies of queries, and are left out.")

    @functools.cache
    def indexed() -> tuple[Corpus, ExactSearch]:
        # Terms are numbered as they first come, so they too must come in the order that submissions see.
        by_id = dict(texts())
        corpus = Corpus.from_terms(
            (alias, terms_of(by_id[name])) for name, alias in aliases.documents.items()
        )
        return corpus, ExactSearch(corpus)

    def select_from(candidates: Iterable[beir.Query], public: int) -> Selection:
        # Not the configured gates, whose change must leave the data as it is.
        return select(
            (Query(one.query_id, terms_of(one.text), aliases.grades(one.grades)) for one in candidates),
            indexed()[1],
            public=public,
            hidden=options.queries,
            ndcg_gate=NDCG_GATE,
            recall_gate=RECALL_GATE,
        )

    def write_public(out: Path) -> None:
        selection = select_from(pool, options.public_queries)
        write_corpus(out, *indexed())
        renamed = [
            replace(query, query_id=aliases.query(query.query_id, {}, request.public_key))
            for query in selection.public
        ]
        write_split(out / "validation", renamed)
        note = (
            f"Kept {selection.kept:,} of the {selection.considered:,} queries tried ({len(pool):,} in all), "
            "so that the starter passes the gates."
        )
        write_json(out / "import.json", {"note": note, "public": [one.query_id for one in selection.public]})

    def write_hidden(out: Path, key: Key) -> None:
        chosen = select_from(beir.hidden_candidates(pool, found["public"], key), 0).hidden
        grades = {query.query_id: query.grades for query in pool}
        write_split(out, [replace(query, grades=grades[query.query_id]) for query in chosen])

    recipe = (beir.recipe(request, folder), request.data_code)
    corpus = request.derived("terms", recipe, write_public)
    found = read_json(corpus / "import.json")
    hidden = request.hidden_split(recipe, write_hidden)
    return DataFolders(corpus, corpus / "validation", hidden, [*notes, found["note"]], aliases)


DATA = DataSource(generated, imported, check)
