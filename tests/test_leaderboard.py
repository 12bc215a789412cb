"""The leaderboard's ranks and intervals."""

import csv
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from harness import Grader
from hypothesis import given, settings
from hypothesis import strategies as st

from searchgrade.formats import tables
from searchgrade.report import uncertainty
from searchgrade.report.leaderboard import write_leaderboard
from searchgrade.results.stored import PerQuery, StoredResult

NAMED = "=1+1<b id=injected>"
TWENTY = {"queries": 20, "rounds": 2}


@pytest.fixture(scope="module")
def results(tmp_path_factory, cache):
    grader = Grader(tmp_path_factory.mktemp("board"), cache)
    grader.grade("dense", grader.submission("good"), TWENTY)
    for name, lost in (("nearly", "2"), (NAMED, "2|3|5|7|11|13|17|19")):
        run = f"echo >> /dev/shm/calls; case $(wc -l < /dev/shm/calls) in {lost}) exit 1; esac"
        grader.grade("dense", grader.submission(name, run=run), TWENTY)
    grader.grade("dense", grader.submission("broken", build="exit 1"), TWENTY)
    grader.grade("dense", grader.submission("other-seed"), TWENTY | {"rounds": 1}, seed=1)
    grader.grade("dense", grader.submission("trusted"), unenforced=True)
    write_leaderboard(grader.results)
    return grader.results


def test_only_like_results_are_ranked_together(results):
    rows = {row["submission"]: row for row in tables.read_rows(results / "leaderboard.parquet")}
    ranks = {name: row["rank"] for name, row in rows.items()}
    assert ranks == {
        "good": 1,
        "nearly": 2,
        NAMED: 3,
        "broken": 4,
        "other-seed": 1,
        "trusted": None,
    }
    assert len({row["group"] for row in rows.values()}) == 3
    assert {row["integrity"] for row in rows.values()} == {"not judged"}


def test_one_query_in_twenty_does_not_tell_two_submissions_apart(results):
    rows = {row["submission"]: row for row in tables.read_rows(results / "leaderboard.parquet")}
    assert [rows[name]["cannot_be_told_from"] for name in ("good", "nearly", "broken")] == [
        "nearly",
        "good",
        "",
    ]
    assert (rows["nearly"]["reward_low"], rows["nearly"]["reward"], rows["nearly"]["reward_high"]) == (
        0,
        0.95,
        1,
    )


def test_rescoring_the_whole_sample_gives_the_reward(results):
    result = StoredResult.load(results / "dense/demo/nearly")
    assert uncertainty.Rescorer(result).reward(range(20), result.rounds) == result.details["reward"]


@pytest.mark.parametrize("task", ["dense", "sparse", "alignment"])
@given(chance=st.randoms(use_true_random=True), rounds=st.integers(1, 4))
@settings(max_examples=5)
def test_scoring_all_resamplings_at_once_agrees_with_scoring_each(task, chance, rounds):
    (folder,) = Path(__file__).with_name("format-1").glob(f"{task}/*/app")
    result = StoredResult.load(folder)
    one, quality = [call for call in result.calls if call["round"] == 1], result.per_query
    pace = {"dense": 0.04, "sparse": 0.1, "alignment": 0.55}[task]
    calls = [
        call
        | {
            "round": number,
            "seconds": chance.uniform(0.5, 1.5) * (pace if call["role"] == "candidate" else 1),
        }
        for number in range(1, rounds + 1)
        for call in one
    ]
    columns = [
        (role, number, name)
        for role, of, name in quality.columns
        if of <= 1
        for number in (range(1, rounds + 1) if of else [0])
    ]
    misses = {"ridge": 0.5, "starter": 0.003}
    values = np.array(
        [[chance.random() > misses.get(role, 0.03) for role, *_ in columns] for _ in quality.query_ids], float
    )
    vars(result).update(
        calls=calls, per_query=PerQuery(quality.query_ids, columns, values), options=result.task.options({})
    )
    result.details["reason"] = None
    with (
        mock.patch.object(uncertainty, "RESAMPLES", 100),
        mock.patch.object(uncertainty, "_drawn_queries", uncertainty._drawn_queries.__wrapped__),
    ):
        at_once = uncertainty.resampled(result).rewards
        with mock.patch.dict(vars(result.task), score_resamples=None):
            np.testing.assert_allclose(at_once, uncertainty.resampled(result).rewards)


def test_a_name_is_no_formula_in_a_spreadsheet(results):
    with (results / "leaderboard.csv").open() as file:
        assert f"'{NAMED}" in [row["submission"] for row in csv.DictReader(file)]


def test_the_one_cold_start_is_never_drawn_twice(results):
    result = StoredResult.load(results / "dense/demo/good")
    calls = [call | {"seconds": 0.2 if call["name"].endswith("query-1") else 0.003} for call in result.calls]
    vars(result).update(calls=calls, options=result.task.options({}))
    assert uncertainty.interval(uncertainty.resampled(result).rewards) == (1, 1)


@given(st.integers(1, 5000), st.data())
def test_wilsons_interval_holds_the_share_and_stays_in_0_to_1(count, data):
    share = data.draw(st.integers(0, count)) / count
    low, high = uncertainty.wilson(share, count)
    assert -1e-12 <= low <= share + 1e-12 and share - 1e-12 <= high <= 1 + 1e-12
    assert uncertainty.wilson(1, 20)[0] == pytest.approx(0.8389, abs=1e-4)
