import json
import statistics

import pytest
from harness import generate_sparse

from searchgrade.errors import GradingError
from searchgrade.formats.labels import read_qrels
from searchgrade.tasks.sparse.data.layout import Corpus, ExactSearch
from searchgrade.tasks.sparse.data.selection import Query, quality, select

GATES = {"ndcg_gate": 0.89, "recall_gate": 0.99}
RANKING = [f"d{rank}" for rank in range(1, 101)]


def records(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.*")}


def pool(ranks):
    """Queries whose relevant documents lie at these places of RANKING."""
    return [Query(f"q{number}", [], {f"d{rank}": 1}) for number, rank in enumerate(ranks)]


def mean_quality(queries):
    return map(statistics.fmean, zip(*(quality(query.grades, RANKING) for query in queries), strict=True))


def test_generated_layout_is_consistent_and_passes_the_gates(tmp_path):
    generate_sparse(tmp_path, documents=2000, public=20, hidden=30, seed=5)
    documents = {doc["doc_id"]: doc["terms"] for doc in records(tmp_path / "corpus.jsonl")}
    assert len(documents) == 2000
    assert all(len(set(terms)) == len(terms) for terms in documents.values())
    assert 115 <= statistics.fmean(map(len, documents.values())) <= 125

    search = ExactSearch(Corpus.from_terms(documents.items()))
    stats = json.loads((tmp_path / "validation/stats.json").read_text())
    assert stats["document_count"] == 2000
    assert {term["term_id"]: term["df"] for term in stats["term_stats"]} == {
        name: search.df[term] for name, term in search.numbers.items()
    }
    seen = set()
    for split, size in ("validation", 20), ("hidden", 30):
        queries, labels = (
            records(tmp_path / split / "queries.jsonl"),
            read_qrels(tmp_path / split / "qrels.tsv"),
        )
        assert len(queries) == len(labels) == size
        seen |= labels.keys()
        results = [quality(labels[query["query_id"]], search(query["terms"])) for query in queries]
        assert statistics.fmean(ndcg for ndcg, _ in results) >= 0.9
        assert all(recall == 1 for _, recall in results)
    assert len(seen) == 50


def test_the_seed_decides_every_byte(tmp_path):
    for name, seed in ("a", 1), ("b", 1), ("c", 2):
        generate_sparse(tmp_path / name, documents=50, public=2, hidden=3, seed=seed)
    assert contents(tmp_path / "a") == contents(tmp_path / "b") != contents(tmp_path / "c")


@pytest.mark.parametrize("wanted", [40, 100])
def test_a_split_lands_in_the_band(wanted):
    candidates = iter(pool([1, 2, 1, 500, 1, 7, 40] * 200))
    split = select(candidates, lambda _: RANKING, wanted, **GATES)
    ndcg, recall = mean_quality(split)
    assert len(split) == wanted and len(list(candidates)) > 1000
    assert 0.9 <= ndcg <= 0.92 and recall == 1


def test_a_small_pool_gives_fewer_queries_that_still_pass():
    split = select(pool([1, 3, 3] * 20), lambda _: RANKING, 1000, **GATES)
    assert 20 < len(split) < 30 and next(mean_quality(split)) >= 0.9


def test_a_hopeless_pool_is_an_error():
    corpus = Corpus.from_terms([("a", ["x"]), ("b", ["y"])])
    with pytest.raises(GradingError, match="none of 1 generated"):
        select([Query("q", ["x"], {"b": 1})], ExactSearch(corpus), 1, **GATES)


def test_exact_search_breaks_ties_by_id():
    corpus = Corpus.from_terms([("b", ["x", "x"]), ("c", ["x", "y"]), ("a", ["x"]), ("d", [])])
    assert ExactSearch(corpus)(["x", "y", "unknown"]) == ["c", "a", "b"]
