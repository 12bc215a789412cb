"""The dense task's data from each origin."""

from pathlib import Path

import numpy as np

from searchgrade import bundle
from searchgrade.datasets import beir
from searchgrade.datasets.dense import generate, layout
from searchgrade.datasets.dense.check import check
from searchgrade.datasets.jsonl import read_json
from searchgrade.datasets.layout import Layout, Located
from searchgrade.datasets.models import LocalModel
from searchgrade.datasets.request import Request
from searchgrade.datasets.writers import write_json

ROWS = {"demo": 200_000, "full": 1_500_000}
TOP_K = 3
_BLOCK_QUERIES = 2048


def generated(request: Request) -> Located:
    options, seed = request.options, request.settings.seed
    shape = {"rows": options.documents or ROWS[request.settings.dataset], "dimension": options.dimension}
    sizes = {"public": options.public_queries, "hidden": options.queries}
    recipe = (shape, seed, bundle.code_digest("datasets/dense/generate.py", "datasets/dense/layout.py"))
    corpus = request.derived("corpus", recipe, lambda out: generate.generate_corpus(out, **shape, seed=seed))
    splits = request.derived(
        "splits", (recipe, sizes), lambda out: generate.generate_splits(corpus, out, **sizes, seed=seed)
    )
    return Located(corpus, splits / "validation", splits / "hidden")


def imported(request: Request, folder: Path) -> Located:
    model, documents = LocalModel(request, "encoder"), beir.documents(folder)
    doc_ids = documents.read_ids()

    def encode_corpus(out: Path) -> None:
        texts = (beir.titled(record) for _, record in documents)
        layout.write_corpus(out, doc_ids, model.encode(texts, len(doc_ids), queries=False))

    def select_queries(out: Path) -> None:
        wanted = request.options.queries + request.options.public_queries
        kept: list[tuple[beir.Query, np.ndarray]] = []
        considered = 0
        while len(kept) < wanted and (block := pool[considered : considered + _BLOCK_QUERIES]):
            vectors = np.vstack(list(model.encode((query.text for query in block), len(block), queries=True)))
            for query, vector, rows in zip(
                block, vectors, layout.exact_top(corpus, vectors, TOP_K), strict=True
            ):
                if {doc_ids[row] for row in rows} & set(query.relevant):
                    kept.append((query, vector))
            considered += len(block)
        note = (
            f"Kept {len(kept):,} of the {considered:,} queries tried ({len(pool):,} in all): those with a "
            f"relevant document in their exact top {TOP_K}."
        )
        for name, split in zip(("validation", "hidden"), beir.divide(kept, request), strict=True):
            queries = [query for query, _ in split]
            ids, texts = [query.query_id for query in queries], [query.text for query in queries]
            relevant = [query.relevant for query in queries]
            layout.write_split(out / name, ids, np.vstack([vector for _, vector in split]), relevant, texts)
        write_json(out / "notes.json", {"notes": [note]})

    # The queries come first, so that a bad line in them is not found only after an hour of encoding.
    pool, notes = beir.labelled_queries(folder, documents.ids, request.settings.seed)
    writers = bundle.code_digest("datasets/beir.py", "datasets/dense/layout.py")
    corpus = request.derived(
        "encoded", (request.digest(documents.path), model.recipe, writers), encode_corpus
    )
    recipe = (beir.recipe(request, folder), model.recipe, bundle.data_code("dense"))
    splits = request.derived("splits", recipe, select_queries)
    return Located(
        corpus, splits / "validation", splits / "hidden", notes + read_json(splits / "notes.json")["notes"]
    )


LAYOUT = Layout(generated, imported, check)
