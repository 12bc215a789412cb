import json
import math
import os
import random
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
SWEEP = {"sweeps": [{"budget": 800, "widening": 2, "clear_lead": 1.2}]}
LADDER = {"sweeps": [{"budget": 1600}, {"budget": 800}], "spread": 0.2, "rarities": [3, 9], "lead": 1.5}
both_depths = pytest.mark.parametrize("depth", [SWEEP, LADDER], ids=["sweep", "ladder"])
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


@both_depths
def test_pruning_finds_most_of_the_top_10(generated, depth, tmp_path):
    rankings = answers("tuned", tmp_path, *generated, depth)
    assert statistics.fmean(overlaps(rankings, *generated)) >= 0.95
    # Otherwise every query fell back on exact search, and this test shows nothing.
    assert [[name for name, _ in ranking] for ranking in rankings] != [
        list(scores)[:100] for scores in plain_scores(*generated)
    ]


@both_depths
def test_pruning_odd_inputs(odd, depth, tmp_path):
    assert list(overlaps(answers("tuned", tmp_path, *odd, depth), *odd))[:3] == [1, 1, 1]


@pytest.fixture(scope="module")
def topical():
    """Four topics with no term in common, one stray document, and a query on each topic."""
    rng = random.Random(1)

    def text(topic, length):
        return [f"{topic}{number}" for number in rng.sample(range(150), length)]

    documents = {f"{topic}-{number}": text(topic, 20) for number in range(400) for topic in "abcd"}
    queries = {topic: text(topic, 15) for topic in "abcd"}
    # It holds the second query's terms, but far more of the first topic's, so it lies outside the probes.
    documents["stray"] = [f"a{number}" for number in range(150)] + queries["b"]
    return documents, queries


def test_probes_alone_find_a_topic_and_rank_it_exactly(topical, tmp_path):
    never_sweeps = {"sweeps": [{"budget": 1}], "spread": 0.5, "rarities": [-1e9]}
    documents, queries = topical
    found = answers("tuned", tmp_path, documents, queries, never_sweeps)
    for query, ranking, scores in zip(queries, found, plain_scores(documents, queries), strict=True):
        assert [name for name, _ in ranking] == [name for name in scores if name != "stray" or query != "b"][
            :100
        ]


def test_a_query_without_a_leader_looks_outside_its_probes(topical, tmp_path):
    by_lead = {"sweeps": [{"budget": 500}], "spread": 0.5, "rarities": [-1e9], "lead": 2}
    assert answers("tuned", tmp_path, *topical, by_lead)[1][0][0] == "stray"


def test_a_copy_of_a_document_finds_it(generated, tmp_path):
    """Such a query drives the one-byte sums to their limit."""
    documents = generated[0]
    queries = {name: documents[name] for name in list(documents)[:30]}
    assert [ranking[0][0] for ranking in answers("tuned", tmp_path, documents, queries, SWEEP)] == list(
        queries
    )


def test_the_build_chooses_a_depth_that_holds_on_other_queries(tmp_path):
    generate_sparse(tmp_path, documents=20_000, public=100, hidden=100, seed=4)
    runs = []
    for engine in "starter", "tuned":
        index, output = tmp_path / engine, tmp_path / "output"
        call(engine, "build.sh", "--corpus", tmp_path / "corpus.jsonl", "--index-dir", index)
        call(
            engine,
            "run.sh",
            "--index-dir",
            index,
            "--queries",
            tmp_path / "hidden/queries.jsonl",
            "--output",
            output,
        )
        lines = map(json.loads, output.read_bytes().splitlines())
        runs.append([{result["doc_id"] for result in line["results"][:10]} for line in lines])
    assert json.loads((tmp_path / "tuned/depth.json").read_text())["sweeps"]
    assert statistics.fmean(len(exact & pruned) / 10 for exact, pruned in zip(*runs, strict=True)) >= 0.95


term_lists = st.lists(st.sampled_from("abcdefgh"), max_size=8)


@settings(max_examples=5, deadline=None, derandomize=True, database=None)
@given(
    st.dictionaries(st.text(min_size=1), term_lists, min_size=5),
    st.dictionaries(st.text(min_size=1), term_lists, min_size=5),
)
def test_arbitrary_ids(tmp_path_factory, documents, queries):
    rankings = answers("tuned", tmp_path_factory.mktemp("ids"), documents, queries, LADDER)
    assert_exact(rankings, documents, queries)
