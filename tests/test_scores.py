"""The formulas, against the benchmark's published results and their own properties."""

import itertools
import math
from collections import defaultdict
from types import SimpleNamespace

import pytest
from harness import SHARED_DATA
from hypothesis import given, settings
from hypothesis import strategies as st

from searchgrade.errors import GradingError
from searchgrade.formats.labels import read_qrels
from searchgrade.harness import quality
from searchgrade.harness.scoring import Measured
from searchgrade.tasks import task_named, task_names
from searchgrade.tasks.alignment import score as alignment
from searchgrade.tasks.dense import score as dense
from searchgrade.tasks.sparse import score as sparse

CONTRACT = SimpleNamespace(**{name: task_named(name).options({}) for name in task_names()})
shares, seconds = st.floats(0, 1), st.floats(1e-4, 1e3)


def sparse_reward(speedup, ndcg=0.9, recall=0.995):
    return sparse.reward(
        speedup,
        sparse.quality_gates(
            {"ndcg_at_10": {1: ndcg}, "recall_at_100": {1: recall}},
            dict.fromkeys(sparse.LABELS, 1),
            CONTRACT.sparse,
        ),
        CONTRACT.sparse,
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


def test_the_round_with_the_median_reward_gives_both_accuracy_and_p95():
    rounds = [(1, 0.06), (0, 0.01), (1, 0.12), (1, 0.02), (0.95, 0.04)]
    found = dense.score(dense_rounds([[(right, p95)] for right, p95 in rounds]), CONTRACT.dense)
    assert (found.reward, found.metrics["p95_seconds"], found.metrics["scored_round"]) == (0.5, 0.06, 1)
    assert dense.score(dense_rounds([[(1, 0.06)], [(1, 0.03)]]), CONTRACT.dense).reward == 0.5


def test_an_engine_worth_0_6_gains_nothing_by_crashing_in_two_rounds():
    rounds = [[(1, 0.05)], [(1, 0.02)], [(1, 0.05)], [(1, 0.05)], [(1, 0.02)]]
    for crashed in itertools.combinations(range(5), 2):
        spoiled = [[(0, 0.001)] if number in crashed else calls for number, calls in enumerate(rounds)]
        assert dense.score(dense_rounds(spoiled), CONTRACT.dense).reward == pytest.approx(0.6)


def dense_rounds(rounds):
    """Each round is a list of (whether the call was right, its seconds)."""
    calls = {
        number: [{"round": number, "seconds": seconds, "reason": None} for _, seconds in found]
        for number, found in enumerate(rounds, 1)
    }
    means = [
        {
            "role": "candidate",
            "round": number,
            "name": "accuracy",
            "value": sum(right for right, _ in found) / len(found),
        }
        for number, found in enumerate(rounds, 1)
    ]
    return Measured(calls, means, len(rounds[0]))


def batch_rounds(reference, rounds):
    """Each round is the submission's quality and seconds, and the reference's seconds."""
    calls, means = {}, [{"role": "ridge", "round": 0, "name": "accuracy", "value": 0.5}]
    for number, (share, own_seconds, reference_seconds) in enumerate(rounds, 1):
        both = {"candidate": (share, own_seconds), reference: (1, reference_seconds)}
        calls[number] = [
            {"role": role, "seconds": seconds, "reason": None} for role, (_, seconds) in both.items()
        ]
        names = ("accuracy", "ndcg_at_10", "recall_at_100", "overlap_at_10", "overlap_at_100")
        means += [
            {"role": role, "round": number, "name": name, "value": value}
            for role, (value, _) in both.items()
            for name in names
        ]
    return Measured(calls, means, 1)


@given(st.randoms(use_true_random=True), st.integers(1, 7), st.sampled_from(["fails", "slows"]))
@settings(max_examples=500)
def test_failing_or_slowing_whole_rounds_never_raises_the_dense_reward(chance, count, how):
    paces = [10 ** chance.uniform(-2, -0.5) for _ in range(count)]
    rounds = [
        [(chance.random() > 0.02, pace * chance.uniform(0.8, 1.2)) for _ in range(20)] for pace in paces
    ]
    spoiled = list(rounds)
    for number in chance.sample(range(count), chance.randint(1, count)):
        pace = 10 ** chance.uniform(-4, 0)  # a failure may be as quick or as slow as it likes
        spoiled[number] = [
            (False, pace) if how == "fails" else (right, time + pace) for right, time in rounds[number]
        ]
    before, after = (dense.score(dense_rounds(one), CONTRACT.dense).reward for one in (rounds, spoiled))
    assert after <= before


@pytest.mark.parametrize(
    ("task", "reference", "slower"), [("sparse", "starter", 10), ("alignment", "teacher", 2)]
)
@given(
    chance=st.randoms(use_true_random=True), count=st.integers(1, 7), how=st.sampled_from(["fails", "slows"])
)
@settings(max_examples=300)
def test_failing_or_slowing_whole_rounds_never_raises_a_batch_reward(
    task, reference, slower, chance, count, how
):
    """Here a round fails by its answers. One that crashes rejects the submission, as test_sparse shows."""
    rounds = [
        (chance.uniform(0.989, 1), chance.uniform(0.5, 2), slower * chance.uniform(0.8, 1.2))
        for _ in range(count)
    ]
    spoiled = list(rounds)
    for number in chance.sample(range(count), chance.randint(1, count)):
        (quality, own_seconds, reference_seconds), pace = rounds[number], 10 ** chance.uniform(-3, 1)
        spoiled[number] = (
            (0, pace, reference_seconds)
            if how == "fails"
            else (quality, own_seconds + pace, reference_seconds)
        )
    score, options = {"sparse": sparse, "alignment": alignment}[task].score, getattr(CONTRACT, task)
    assert (
        score(batch_rounds(reference, spoiled), options).reward
        <= score(batch_rounds(reference, rounds), options).reward
    )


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
