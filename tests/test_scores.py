"""The formulas, against the benchmark's published results and their own properties."""

import math
from collections import defaultdict

import pytest
from harness import SHARED_DATA
from hypothesis import given
from hypothesis import strategies as st

from searchgrade import quality
from searchgrade.datasets.labels import read_qrels
from searchgrade.errors import GradingError
from searchgrade.settings import Settings
from searchgrade.tasks.alignment import score as alignment
from searchgrade.tasks.dense import score as dense
from searchgrade.tasks.scoring import Measured
from searchgrade.tasks.sparse import score as sparse

CONTRACT = Settings.load({})
shares, seconds = st.floats(0, 1), st.floats(1e-4, 1e3)


def sparse_reward(speedup, ndcg=0.9, recall=0.995):
    return sparse.reward(
        speedup, sparse.quality_gates({1: ndcg}, {1: recall}, CONTRACT.sparse), CONTRACT.sparse
    ).reward


@pytest.mark.parametrize(
    ("right", "p95_seconds", "published"),
    [(19, 0.139215, 20.4719), (20, 0.030, 100), (20, 0.060, 50), (20, 0.150, 20), (18, 0.001, 0)],
)
def test_published_dense_results(right, p95_seconds, published):
    assert 100 * dense.reward(right / 20, p95_seconds, CONTRACT.dense).reward == pytest.approx(
        published, abs=5e-5
    )


def test_published_sparse_results():
    assert 100 * sparse_reward(7.499) == pytest.approx(29.16, abs=5e-3)
    assert sparse_reward(6.6595, 0.882981, 0.985) == 0


def test_published_alignment_result():
    assert 100 * alignment.reward(0.69, 0.62, 12.1705 / 25.2756, CONTRACT.alignment).reward == pytest.approx(
        18.4211, abs=5e-5
    )


def test_exactly_on_a_gate_passes_whatever_the_rounding():
    assert dense.reward(math.nextafter(0.95, 0), 0.01, CONTRACT.dense).reward > 0
    assert sparse_reward(16, math.nextafter(0.89, 0), math.nextafter(0.99, 0)) == 1
    assert alignment.reward(1, 0.5, (0.1 + 0.2) / 0.5, CONTRACT.alignment).reward == 1
    assert sparse_reward(16, 0.89 - 1e-9) == 0


def test_one_slow_call_in_twenty_is_not_the_p95():
    assert dense.p95([0.4] + [0.010] * 19, 0.5) == 0.010
    assert dense.p95([0.6] * 2 + [0.010] * 18, 0.5) == 0.5


@given(st.lists(seconds, min_size=1, max_size=200))
def test_p95_is_the_least_duration_that_covers_95_percent(durations):
    found = dense.p95(durations, math.inf)
    assert 100 * sum(value <= found for value in durations) >= 95 * len(durations)
    assert 100 * sum(value < found for value in durations) < 95 * len(durations)


def test_the_median_round_gives_both_accuracy_and_p95():
    p95s, accuracies = {1: 0.06, 2: 0.01, 3: 0.06, 4: 0.3, 5: 0.02}, {1: 1, 2: 0, 3: 0, 4: 0, 5: 0}
    calls = {number: [{"round": number, "seconds": value, "reason": None}] for number, value in p95s.items()}
    means = [
        {"role": "candidate", "round": number, "name": "accuracy", "value": value}
        for number, value in accuracies.items()
    ]
    assert dense.score(Measured(calls, means, 1), CONTRACT.dense).reward == 0.5


@given(shares, shares, seconds, seconds)
def test_rewards_lie_in_0_to_1_and_never_fall_with_quality_or_speed(a, b, c, d):
    (worse, better), (fast, slow) = sorted((a, b)), sorted((c, d))
    for reward in (
        lambda quality, time: dense.reward(quality, time, CONTRACT.dense).reward,
        lambda quality, time: sparse_reward(1 / time, quality),
        lambda quality, time: alignment.reward(quality, 0.4, time, CONTRACT.alignment).reward,
    ):
        assert 0 <= reward(worse, slow) <= reward(better, fast) <= 1


def test_a_perfect_baseline_is_no_measurement():
    means = [{"role": "ridge", "round": 0, "name": "accuracy", "value": 1.0}]
    with pytest.raises(GradingError, match="no measurement"):
        alignment.score(Measured({}, means, 1), CONTRACT.alignment)


def test_metrics_worked_by_hand():
    labels = {"graded": {"a": 3, "b": 1, "c": 0}, "7": {"7": 1}, "omitted": {"a": 1}}
    run = {"graded": ["b", "c", "a"], "7": ["x", "7"]}
    values = quality.per_query({"ndcg": "nDCG@10", "recall": "R@2", "first": "Success@1"}, labels, run)
    graded = (1 + 3 / 2) / (3 + 1 / math.log2(3))
    assert values["ndcg"] == pytest.approx({"graded": graded, "7": 1 / math.log2(3), "omitted": 0})
    assert values["recall"] == {"graded": 0.5, "7": 1, "omitted": 0}
    assert values["first"] == {"graded": 1, "7": 0, "omitted": 0}
    assert dict(quality.overlaps({"q": ["a", "b"]}, {"q": ["b", "c", "a"]}, ["q", "none"], 2)) == {
        "q": 0.5,
        "none": 1,
    }


@given(
    st.dictionaries(st.text(max_size=2), st.integers(0, 3), min_size=1),
    st.lists(st.text(max_size=2), unique=True),
)
def test_ndcg_is_its_definition_for_any_ids(grades, ranking):
    def dcg(gains):
        return sum(gain / math.log2(rank + 2) for rank, gain in enumerate(gains[:10]))

    ideal = dcg(sorted(grades.values(), reverse=True))
    expected = dcg([grades.get(doc, 0) for doc in ranking]) / ideal if ideal else 0
    assert quality.means({"ndcg": "nDCG@10"}, {"q": grades}, {"q": ranking})["ndcg"] == pytest.approx(
        expected
    )


@pytest.mark.skipif(
    not (SHARED_DATA / "trec-eval").exists(), reason="NIST's test files are not beside the checkout"
)
@pytest.mark.parametrize(
    ("qrels", "expected"), [("qrels.test", "out.test.aq"), ("qrels.test.with-comments", "out.test.aq")]
)
def test_metrics_agree_with_nist(qrels, expected):
    folder, scored = SHARED_DATA / "trec-eval", defaultdict(list)
    for query, _, doc, _, score, _ in map(str.split, (folder / "results.test").read_text().splitlines()):
        scored[query].append((float(score), doc))
    run = {query: [doc for _, doc in sorted(hits, reverse=True)] for query, hits in scored.items()}
    measures = {
        "ndcg_cut_10": "nDCG@10",
        "recall_100": "R@100",
        "success_1": "Success@1",
        "success_5": "Success@5",
    }
    values = quality.per_query(measures, read_qrels(folder / qrels), run)
    rows = [line.split() for line in (folder / expected).read_text().splitlines()]
    wanted = {
        (name, query): float(value) for name, query, value in rows if name in measures and query != "all"
    }
    assert len(wanted) == 12
    assert {(name, query): values[name][query] for name, query in wanted} == pytest.approx(wanted, abs=5e-5)
