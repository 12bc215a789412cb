"""The alignment task's data from each origin."""

import dataclasses
from importlib.metadata import version
from pathlib import Path

import numpy as np

from searchgrade import bundle
from searchgrade.datasets import beir
from searchgrade.datasets.alignment import docstrings
from searchgrade.datasets.alignment.check import check, read_exclusions
from searchgrade.datasets.jsonl import Records
from searchgrade.datasets.layout import Layout, Located
from searchgrade.datasets.models import LocalModel
from searchgrade.datasets.request import Request
from searchgrade.datasets.text import find
from searchgrade.datasets.usable import counted
from searchgrade.datasets.writers import write_jsonl

DOCUMENTS = {"demo": 1200, "full": 8674}


def generated(request: Request) -> Located:
    """`full` has as many documents as the official corpus, or as many as the packages give."""
    count = DOCUMENTS[request.settings.dataset]
    recipe = (
        count,
        [version(name) for name in docstrings.PACKAGES],
        bundle.code_digest("datasets/alignment/docstrings.py"),
    )
    folder = request.derived("docstrings", recipe, lambda out: docstrings.write_beir(out, count))
    located = imported(request, folder)
    note = "The text is real: docstrings of the installed packages, each summary line a query for its body."
    return dataclasses.replace(located, notes=[note, *located.notes])


def _encoded(request: Request, documents: Records, count: int) -> Path:
    teacher = LocalModel(request, "teacher")

    def encode(out: Path) -> None:
        blocks = teacher.encode((record["text"] for _, record in documents), count, queries=False)
        np.save(out / "doc.npy", np.vstack(list(blocks)))

    return request.derived("encoded", (request.digest(documents.path), teacher.recipe), encode) / "doc.npy"


def imported(request: Request, folder: Path) -> Located:
    documents = beir.documents(folder)
    doc_ids, exclusions = read_exclusions(documents)
    pool, notes = beir.labelled_queries(folder, documents.ids, request.settings.seed)
    taken = {*doc_ids, *(query.query_id for query in pool)}
    kept, renamed, barred = [], [], []
    for query in pool:
        name = query.query_id
        # Where queries and documents are numbered apart, an equal id is chance, and must not bar the answer.
        while query.query_id in query.relevant and name in taken:
            name = f"query-{name}"
        if {doc_ids[row] for row in exclusions.rows(name, query.text)}.issuperset(query.relevant):
            barred.append(query.query_id)
        else:
            kept.append(dataclasses.replace(query, query_id=name))
            renamed += [query.query_id] if name != query.query_id else []
    notes += counted(renamed, "Queries given the prefix `query-` because a relevant document has their id")
    notes += counted(barred, "Queries left out because each relevant document has their own text")
    public, hidden = beir.divide(kept, request)

    def write_splits(out: Path) -> None:
        for name, queries in (("validation", public), ("hidden", hidden)):
            write_jsonl(
                out / name / "queries.jsonl", ({"query_id": q.query_id, "text": q.text} for q in queries)
            )
            truth = ({"query_id": q.query_id, "relevant_doc_ids": q.relevant} for q in queries)
            write_jsonl(out / name / "ground_truth.jsonl", truth)

    splits = request.derived(
        "splits", (beir.recipe(request, folder), bundle.data_code("alignment")), write_splits
    )
    vectors = find(folder, "doc.npy") or _encoded(request, documents, len(doc_ids))
    return Located(folder, splits / "validation", splits / "hidden", notes, vectors)


LAYOUT = Layout(generated, imported, check)
