"""Compares a sparse dataset with the statistics of the official data, and with how hard it is to prune.

python benchmarks/sparse_bands.py DATASET
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from searchgrade.formats.labels import read_qrels
from searchgrade.harness.quality import means, overlaps
from searchgrade.tasks.sparse.data.layout import DEPTH, Corpus, ExactSearch

MEASURES = {"ndcg": "nDCG@10", "recall": "R@100"}
# Postings read and documents rescored by the plain method below, with the Recall@100 and the share of the
# exact top 10 that it reached on the prototype data from which the engines' targets were set.
PRUNED = {(50_000, 300): (0.976, 0.87), (100_000, 500): (0.994, 0.95), (200_000, 500): (0.997, 0.98)}


def _records(path: Path) -> Iterator[dict[str, Any]]:
    with path.open("rb") as file:
        yield from map(orjson.loads, file)


def _plain_pruning(
    corpus: Corpus, exact: ExactSearch, terms: np.ndarray, budget: int, keep: int
) -> list[str]:
    """Reads the rarest terms within a budget, and rescores the documents that hold the most of them."""
    terms = terms[np.argsort(exact.df[terms], kind="stable")]
    read = terms[: max(1, int(np.searchsorted(np.cumsum(exact.df[terms]), budget, "right")))]
    lists = [exact.postings[exact.starts[term] : exact.starts[term + 1]] for term in read]
    rows, counts = np.unique(np.concatenate(lists), return_counts=True)
    rows = rows[np.argsort(-counts.astype(np.int16), kind="stable")[:keep]]
    weights = np.zeros(len(exact.df))
    weights[terms] = np.log1p(len(corpus.doc_ids) / exact.df[terms]).astype(np.float32)
    scored = [
        (
            -weights.take(corpus.terms[corpus.offsets[row] : corpus.offsets[row + 1]]).sum(),
            corpus.doc_ids[row],
        )
        for row in rows.tolist()
    ]
    return [doc_id for _, doc_id in sorted(scored)[:DEPTH]]


def _rows(folder: Path) -> Iterator[tuple[str, str, str]]:
    corpus = Corpus.from_terms((doc["doc_id"], doc["terms"]) for doc in _records(folder / "corpus.jsonl"))
    exact, documents = ExactSearch(corpus), len(corpus.doc_ids)
    yield "documents", "1,000,000", f"{documents:,}"
    yield "terms", "about 27,600", f"{len(exact.numbers):,}"
    yield "terms a document", "115 to 125", f"{len(corpus.terms) / documents:.1f}"
    yield "documents with the commonest term", "20% or more", f"{exact.df.max() / documents:.0%}"

    splits = [split for split in ("validation", "hidden") if (folder / split).is_dir()]
    labels = {split: read_qrels(folder / split / "qrels.tsv") for split in splits}
    queries = {
        q["query_id"]: q["terms"] for split in splits for q in _records(folder / split / "queries.jsonl")
    }
    known = {
        query_id: np.array([exact.numbers[name] for name in names if name in exact.numbers], int)
        for query_id, names in queries.items()
    }
    lengths = list(map(len, queries.values()))
    postings = np.mean([exact.df[terms].sum() for terms in known.values()])
    yield "terms a query", "44 to 49", f"{np.mean(lengths):.1f}"
    low, high = np.percentile(lengths, [5, 95])
    yield "the same, 5th to 95th percentile", "about 20 to 75", f"{low:.0f} to {high:.0f}"
    yield "postings a query", "1.9 to 2.3 M", f"{postings / 1e6:.2f} M"

    truth = {query_id: exact(names) for query_id, names in queries.items()}
    for split in splits:
        quality = means(MEASURES, labels[split], truth)
        yield f"starter's NDCG@10, {split}", "0.90 to 0.92", f"{quality['ndcg']:.3f}"
        yield f"starter's Recall@100, {split}", "0.995 or more", f"{quality['recall']:.3f}"
    all_labels = {query_id: grades for split in splits for query_id, grades in labels[split].items()}
    for (budget, keep), (recall, overlap) in PRUNED.items():
        run = {
            q: _plain_pruning(corpus, exact, terms, budget, keep) for q, terms in known.items() if len(terms)
        }
        shared = np.mean([share for _, share in overlaps(run, truth, list(queries), 10)])
        yield (
            f"{budget:,} postings, {keep} rescored: Recall@100, exact top 10",
            f"about {recall}, {overlap}",
            f"{means(MEASURES, all_labels, run)['recall']:.3f}, {shared:.3f}",
        )


def main(folder: Path) -> None:
    rows = list(_rows(folder))
    print("| statistic | band | measured |\n|---|---|---|")
    for row in rows:
        print("|", " | ".join(row), "|")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a dataset in the sparse task's layout")
    main(parser.parse_args().folder)
