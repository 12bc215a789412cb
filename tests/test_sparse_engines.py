import json
import math
import os
import random
import runpy
import shutil
import statistics
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from harness import generate_sparse
from hypothesis import given, settings
from hypothesis import strategies as st

SUBMISSIONS = Path(__file__).parents[1] / "submissions" / "sparse"
ENVIRONMENT = {
    "PATH": f"{Path(sys.executable).parent}:{os.defpath}",
    "PYTHONDONTWRITEBYTECODE": "1",
    "OPENBLAS_NUM_THREADS": "1",
}
SWEEP = {"postings": 800, "candidates": 200}
both_engines = pytest.mark.parametrize("engine", ["starter", "tuned"])


def write(path, key, term_sets):
    path.write_text(
        "".join(json.dumps({key: name, "terms": terms}) + "\n" for name, terms in term_sets.items())
    )


def read(path, key):
    return {record[key]: record["terms"] for record in map(json.loads, path.read_bytes().splitlines())}


def call(engine, script, *arguments):
    subprocess.run([SUBMISSIONS / engine / script, *arguments], env=ENVIRONMENT, check=True)


def answers(engine, folder, documents, queries, depth=None):
    """Builds and searches. `depth` overrides the choice of `tuned`, which does not prune a small corpus."""
    corpus, index, asked, output = (folder / name for name in ("corpus", "index", "queries", "output"))
    write(corpus, "doc_id", documents)
    write(asked, "query_id", queries)
    call(engine, "build.sh", "--corpus", corpus, "--index-dir", index)
    if depth:
        (index / "depth.json").write_text(json.dumps(depth))
    call(engine, "run.sh", "--index-dir", index, "--queries", asked, "--output", output)
    lines = list(map(json.loads, output.read_bytes().splitlines()))
    assert [line["query_id"] for line in lines] == list(queries)
    rankings = [[(result["doc_id"], result["score"]) for result in line["results"]] for line in lines]
    for ranking in rankings:
        assert ranking == sorted(dict(ranking).items(), key=lambda pair: (-pair[1], pair[0]))
    return rankings


def plain_scores(documents, queries):
    """For each query, every matching document's score, best first."""
    sets = {name: set(terms) for name, terms in documents.items()}
    df = Counter(term for terms in sets.values() for term in terms)
    for query in map(set, queries.values()):
        idf = {term: float(np.float32(math.log1p(len(sets) / df[term]))) for term in query if df[term]}
        scores = {name: sum(idf[term] for term in terms & query) for name, terms in sets.items()}
        yield {name: scores[name] for name in sorted(scores, key=lambda d: (-scores[d], d)) if scores[name]}


def assert_exact(rankings, documents, queries):
    for ranking, scores in zip(rankings, plain_scores(documents, queries), strict=True):
        assert [name for name, _ in ranking] == list(scores)[:100]
        assert all(abs(score - scores[name]) < 1e-7 for name, score in ranking)


def overlaps(rankings, documents, queries):
    """Checks that pruning returns full lists with true scores, and gives each share of the true top 10."""
    for ranking, scores in zip(rankings, plain_scores(documents, queries), strict=True):
        assert len(ranking) == min(100, len(scores))
        assert all(abs(score - scores[name]) < 1e-7 for name, score in ranking)
        top = list(scores)[:10]
        yield len(dict(ranking[:10]).keys() & top) / len(top) if top else 1


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sparse")
    generate_sparse(folder, documents=1500, public=1, hidden=70, seed=3)
    return read(folder / "corpus.jsonl", "doc_id"), read(folder / "hidden/queries.jsonl", "query_id")


@pytest.fixture(scope="module")
def odd():
    rng = random.Random(0)
    names = [
        'quo"te',
        "line\nbreak",
        "back\\slash",
        "nul\0",
        "nul",
        "é",
        "\u2028",
        "😀",
        "\uffff",
        " ",
        "x" * 5000,
    ]
    names += [f"d{number}" for number in range(700)]
    rng.shuffle(names)
    documents = {name: ["all", *rng.sample("abcdefghijkl", 3)] for name in names}
    documents |= {"empty": [], "long": ["a", *(f"t{number}" for number in range(70_000))]}
    for name in "x" * 5000, "nul\0", "😀", "line\nbreak":
        documents[name] += ["few", "t69999"]
    queries = {
        "empty": [],
        "unknown": ["?"],
        'ties "\n': ["all"],
        "repeats": ["a", "a", "b", "?", "c", "d"],
        "few": ["few", "t69999", "t5"],
        "long": [*documents["long"], *"bcdef"],
        "common": list("abcdefghijkl"),
    }
    return documents, queries


@both_engines
def test_a_small_corpus_is_searched_exactly(engine, generated, tmp_path):
    assert_exact(answers(engine, tmp_path, *generated), *generated)


@both_engines
def test_odd_inputs(engine, odd, tmp_path):
    assert_exact(answers(engine, tmp_path, *odd), *odd)


@both_engines
@pytest.mark.parametrize(
    ("documents", "queries"), [({}, {"q": ["x"]}), ({"d": []}, {"q": ["x"]}), ({"d": ["x"]}, {})]
)
def test_next_to_nothing(engine, documents, queries, tmp_path):
    assert_exact(answers(engine, tmp_path, documents, queries), documents, queries)


def test_pruning_finds_most_of_the_top_10(generated, tmp_path):
    rankings = answers("tuned", tmp_path, *generated, SWEEP)
    assert statistics.fmean(overlaps(rankings, *generated)) >= 0.95
    # Otherwise every query fell back on exact search, and this test shows nothing.
    assert [[name for name, _ in ranking] for ranking in rankings] != [
        list(scores)[:100] for scores in plain_scores(*generated)
    ]


def test_pruning_odd_inputs(odd, tmp_path):
    assert list(overlaps(answers("tuned", tmp_path, *odd, SWEEP), *odd))[:3] == [1, 1, 1]


def test_a_head_start_finds_the_documents_of_a_topic_that_no_posting_names(tmp_path):
    rng = random.Random(1)
    documents = {
        f"{number}{topic}": [f"{topic}{term}" for term in rng.sample(range(30), 20)]
        for number in range(500)
        for topic in "abcdefgh"
    }
    queries = {topic: [f"{topic}{term}" for term in range(12)] for topic in "abcdefgh"}
    rankings = answers("tuned", tmp_path, documents, queries, {"postings": 0, "candidates": 200})
    assert statistics.fmean(overlaps(rankings, documents, queries)) >= 0.7


def test_a_copy_of_a_document_finds_it(generated, tmp_path):
    """Such a query drives the one-byte sums to their limit."""
    documents = generated[0]
    queries = {name: documents[name] for name in list(documents)[:30]}
    assert [ranking[0][0] for ranking in answers("tuned", tmp_path, documents, queries, SWEEP)] == list(
        queries
    )


def ranked_by_both(folder):
    """The ids that the starter and `tuned` give for each hidden query."""
    for engine in "starter", "tuned":
        index, output = folder / engine, folder / "output"
        call(engine, "build.sh", "--corpus", folder / "corpus.jsonl", "--index-dir", index)
        call(
            engine,
            "run.sh",
            "--index-dir",
            index,
            "--queries",
            folder / "hidden/queries.jsonl",
            "--output",
            output,
        )
        lines = map(json.loads, output.read_bytes().splitlines())
        yield [[result["doc_id"] for result in line["results"]] for line in lines]


def test_the_build_searches_as_deep_as_the_relevant_documents_lie(tmp_path):
    def shared(depth):
        pairs = zip(exact, pruned, strict=True)
        return statistics.fmean(len({*one[:depth]} & {*other[:depth]}) / depth for one, other in pairs)

    generate_sparse(tmp_path, documents=30_000, public=100, hidden=100, seed=4)
    exact, pruned = ranked_by_both(tmp_path)
    assert shared(10) >= 0.95 and shared(100) < 0.99

    # The same queries, but now a relevant document may have any rank.
    shutil.copy(tmp_path / "hidden/queries.jsonl", tmp_path / "validation")
    asked = read(tmp_path / "hidden/queries.jsonl", "query_id")
    labels = (f"{query}\t{exact[place][place]}\t1\n" for place, query in enumerate(asked))
    (tmp_path / "validation/qrels.tsv").write_text("".join(["query-id\tdoc-id\tscore\n", *labels]))
    exact, pruned = ranked_by_both(tmp_path)
    assert shared(100) >= 0.99


term_lists = st.lists(st.sampled_from("abcdefgh"), max_size=8)


@settings(max_examples=5, deadline=None, derandomize=True, database=None)
@given(
    st.dictionaries(st.text(min_size=1), term_lists, min_size=5),
    st.dictionaries(st.text(min_size=1), term_lists, min_size=5),
)
def test_arbitrary_ids(tmp_path_factory, documents, queries):
    rankings = answers("tuned", tmp_path_factory.mktemp("ids"), documents, queries, SWEEP)
    assert_exact(rankings, documents, queries)


@settings(max_examples=20, deadline=None, derandomize=True, database=None)
@given(st.floats(8, 60), st.floats(0.05, 0.5), st.integers(0, 2**32))
def test_the_labels_tell_how_many_relevant_documents_lie_deep(power, stray_share, seed):
    chances = runpy.run_path(str(SUBMISSIONS / "tuned/relevance.py"))["chances"]
    rng, ranks = np.random.default_rng(seed), np.arange(100)
    scores = np.sort(rng.gamma(20, size=(500, 100)))[:, ::-1] * 1000
    by_score, by_rank = (scores / scores[:, :1]) ** power, 1 / (ranks + 1)
    true = (1 - stray_share) * by_score / by_score.sum(axis=1, keepdims=True)
    true += stray_share * by_rank / by_rank.sum()
    found = chances(np.tile(ranks, (500, 1)), scores, [[rng.choice(100, p=line)] for line in true])
    assert np.allclose(found.sum(axis=1), 1)
    assert found[:, 10:].sum() / 500 == pytest.approx(true[:, 10:].sum() / 500, abs=0.05)
