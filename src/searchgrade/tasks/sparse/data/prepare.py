"""The sparse task's data from each origin."""

import functools
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import regex

from searchgrade.data import beir
from searchgrade.data.aliases import Aliases
from searchgrade.data.request import Request
from searchgrade.data.source import DataFolders, DataSource
from searchgrade.errors import GradingError
from searchgrade.portable.exclusion import normalise
from searchgrade.store.private import Key
from searchgrade.tasks.sparse.data.check import check
from searchgrade.tasks.sparse.data.generate import Generator, Shape
from searchgrade.tasks.sparse.data.layout import Corpus, ExactSearch, write_corpus, write_split
from searchgrade.tasks.sparse.data.selection import Query
from searchgrade.tasks.sparse.settings import SparseSettings

_LABELLED_DEPTH = 10
_CONTRACTS_HIDDEN_QUERIES = 1000
DOCUMENTS = {"demo": 200_000, "full": 1_000_000}
# These scripts put no space between words, so each character is a term.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_TERM = regex.compile(rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+")


def terms_of(text: str) -> list[str]:
    return _TERM.findall(normalise(text))


def generated(request: Request[SparseSettings]) -> DataFolders:
    options, seed = request.options, request.settings.seed
    documents = options.documents or DOCUMENTS[request.settings.dataset]
    generator = functools.cache(lambda: Generator(documents, seed, Shape()))

    def write_public(out: Path) -> None:
        generator().write_corpus(out)
        generator().write_split(out / "validation", options.public_queries, request.public_key)

    recipe = (documents, seed, request.data_code)
    corpus = request.derived("corpus", (recipe, options.public_queries), write_public)
    hidden = request.hidden_split(
        (recipe, options.queries), lambda out, key: generator().write_split(out, options.queries, key)
    )
    return DataFolders(corpus, corpus / "validation", hidden)


def _public_split(pool: list[beir.Query], options: SparseSettings) -> list[beir.Query]:
    """Return the public queries. Any with the same terms are all hidden, so that none is given away."""
    terms = [frozenset(terms_of(query.text)) for query in pool]
    uses, hidden = Counter(terms), min(options.queries, _CONTRACTS_HIDDEN_QUERIES)
    unique = [query for query, own in zip(pool, terms, strict=True) if own and uses[own] == 1]
    if not (public := unique[: beir.public_count(len(pool), options.public_queries, hidden)]):
        raise GradingError(
            "Each query has the same terms as another, so none can be public. Remove the repeats."
        )
    return public


def imported(request: Request[SparseSettings], folder: Path) -> DataFolders:
    documents, options = beir.documents(folder), request.options
    documents.read_ids()
    pool, notes = beir.all_queries(folder, documents.ids, request.settings.seed)
    query_texts = {normalise(query.text) for query in pool}
    labelled = {doc for query in pool for doc in query.grades}

    def texts() -> Iterator[tuple[str, str]]:
        for name, record in documents:
            # This task has no exclusion rule, so a copy of a query would always take its first place.
            if name in labelled or not labelled or normalise(record["text"]) not in query_texts:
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

    users_ids = {alias: name for name, alias in aliases.documents.items()}

    def labelled_split(queries: Iterable[beir.Query]) -> list[beir.Query]:
        """Return the queries with their labels, or with the starter's top 10 if the folder has none."""
        if labelled:
            return list(queries)
        found = ((query, indexed()[1](terms_of(query.text))[:_LABELLED_DEPTH]) for query in queries)
        return [replace(query, grades={users_ids[doc]: 1 for doc in best}) for query, best in found]

    def as_terms(queries: Iterable[beir.Query]) -> list[Query]:
        return [Query(query.query_id, terms_of(query.text), query.grades) for query in queries]

    def write_public(out: Path) -> None:
        write_corpus(out, *indexed())
        write_split(
            out / "validation",
            as_terms(one.under(aliases, request.public_key) for one in labelled_split(public)),
        )

    def write_hidden(out: Path, key: Key) -> None:
        others = beir.hidden_candidates(pool, (query.query_id for query in public), key)
        write_split(out, as_terms(labelled_split(others[: options.queries])))

    public = _public_split(pool, options)
    if not labelled:
        notes.append(f"The folder has no labels, so the starter's top {_LABELLED_DEPTH} are taken for them.")
    graded = min(len(pool) - len(public), options.queries)
    notes.append(
        f"Of its {len(pool):,} usable queries, {len(public):,} are public and {graded:,} are hidden."
    )
    recipe = (beir.recipe(request, folder), request.data_code)
    corpus = request.derived("terms", recipe, write_public)
    return DataFolders(
        corpus, corpus / "validation", request.hidden_split(recipe, write_hidden), notes, aliases
    )


DATA = DataSource(generated, imported, check)
