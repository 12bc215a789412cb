"""The sparse task's data from each origin."""

from collections.abc import Iterator
from pathlib import Path

import regex

from searchgrade import bundle
from searchgrade.datasets import beir
from searchgrade.datasets.jsonl import read_json
from searchgrade.datasets.layout import Layout, Located, in_one_folder
from searchgrade.datasets.request import Request
from searchgrade.datasets.sparse.check import check
from searchgrade.datasets.sparse.generate import generate
from searchgrade.datasets.sparse.layout import Corpus, write_layout
from searchgrade.datasets.sparse.selection import Query
from searchgrade.datasets.writers import write_json
from searchgrade.portable.exclusion import normalise
from searchgrade.settings import defaults

DOCUMENTS = {"demo": 200_000, "full": 1_000_000}
# These scripts put no space between words, so each character is a term.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_TERM = regex.compile(rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+")


def terms_of(text: str) -> list[str]:
    return _TERM.findall(normalise(text))


def generated(request: Request) -> Located:
    options = request.options
    arguments = {
        "documents": options.documents or DOCUMENTS[request.settings.dataset],
        "public": options.public_queries,
        "hidden": options.queries,
        "seed": request.settings.seed,
    }
    code = bundle.data_code("sparse")
    return in_one_folder(request.derived("corpus", (arguments, code), lambda out: generate(out, **arguments)))


def _convert(request: Request, folder: Path, out: Path) -> None:
    documents = beir.documents(folder)
    documents.read_ids()
    pool, notes = beir.labelled_queries(folder, documents.ids, request.settings.seed)
    query_texts = {normalise(query.text) for query in pool}
    labelled = {doc for query in pool for doc in query.grades}

    def term_sets() -> Iterator[tuple[str, list[str]]]:
        for name, record in documents:
            # This task has no exclusion rule, so a copy of a query would always take its first place.
            if name in labelled or normalise(record["text"]) not in query_texts:
                yield name, terms_of(beir.titled(record))

    corpus = Corpus.from_terms(term_sets())
    if copies := len(documents.ids) - len(corpus.doc_ids):
        notes.append(f"{copies:,} unlabelled documents are copies of queries, and are left out.")
    contract = defaults()["sparse"]  # not the configured gates, whose change must leave the data as it is
    selection = write_layout(
        out,
        corpus,
        (Query(query.query_id, terms_of(query.text), query.grades) for query in pool),
        public=request.options.public_queries,
        hidden=request.options.queries,
        ndcg_gate=contract["min_ndcg_at_10"],
        recall_gate=contract["min_recall_at_100"],
    )
    notes.append(
        f"Kept {selection.kept:,} of the {selection.considered:,} queries tried ({len(pool):,} in "
        "all), so that "
        "the starter passes the gates."
    )
    write_json(out / "notes.json", {"notes": notes})


def imported(request: Request, folder: Path) -> Located:
    recipe = (beir.recipe(request, folder), bundle.data_code("sparse"))
    converted = request.derived("terms", recipe, lambda out: _convert(request, folder, out))
    return in_one_folder(converted, read_json(converted / "notes.json")["notes"])


LAYOUT = Layout(generated, imported, check)
