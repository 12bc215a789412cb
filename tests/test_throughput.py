"""`quick`, `slots` and lists of seeds: many gradings, soon."""

import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import generate_sparse, write_beir

from searchgrade import GradingError
from searchgrade.formats import tables
from searchgrade.sandbox import host, turns

INSTANT = {"zero_credit_speedup": 0, "full_credit_speedup": 0.01, "rounds": 3}
needs_two_cores = pytest.mark.skipif(
    len({turns._core_of(cpu) for cpu in host.usable_cpus()}) < 2, reason="one core"
)


def endings(grader):
    return [(call["role"], call["ending"]) for call in grader.last_calls()]


@pytest.fixture
def quick(grader):
    """Settings with which the starter has had its one complete run."""
    settings = {"quick": True, "cache": grader.folder / "cache"}
    grader.grade("sparse", grader.submission("first"), INSTANT, **settings)
    assert endings(grader)[1::2] == [
        ("starter", "exited"),
        ("starter", "cut_short"),
        ("starter", "cut_short"),
    ]
    return settings


def test_quick_stops_the_reference_and_gives_the_same_reward_and_quality(grader, quick):
    app = grader.submission()
    full = grader.grade("sparse", app, INSTANT, cache=quick["cache"])
    short = grader.grade("sparse", app, INSTANT, **quick)
    assert endings(grader) == [("candidate", "exited"), ("starter", "cut_short")] * 3
    assert (full["bounds"], short["bounds"]) == ({}, {"speedup": "at least", "starter_seconds": "at least"})
    assert short["reward"] == full["reward"] == 1
    for name in ("starter_ndcg_at_10", "overlap_at_10", "ndcg_at_10"):
        assert short["metrics"][name] == full["metrics"][name]


def test_a_bound_that_no_longer_decides_the_reward_is_timed_again(grader, quick):
    app = grader.submission()
    grader.grade("sparse", app, INSTANT, **quick)
    details = grader.grade("sparse", app, INSTANT | {"full_credit_speedup": 1000}, **quick)
    assert {ending for _, ending in endings(grader)} == {"exited"} and len(details["retimed"]) == 3
    assert details["bounds"] == {} and details["reward"] == pytest.approx(
        details["metrics"]["speedup"] / 1000
    )


def test_quick_leaves_out_the_ridge_baseline_and_stops_the_teacher(grader, models):
    options = models | {"max_runtime_ratio": 20}
    settings = {"dataset": write_beir(grader.folder / "words"), "quick": True}
    first = grader.grade("alignment", grader.submission("one"), options, **settings)
    assert [role for role, _ in endings(grader)] == ["candidate", "candidate", "ridge", "teacher"]
    second = grader.grade("alignment", grader.submission("two"), options, **settings)
    assert (
        endings(grader)[2:] == [("teacher", "cut_short")] and second["bounds"]["runtime_ratio"] == "at most"
    )
    assert second["reward"] == first["reward"] > 0
    assert second["metrics"]["teacher_accuracy"] == first["metrics"]["teacher_accuracy"]


def test_slots_get_whole_cores_of_one_size(monkeypatch):
    monkeypatch.setattr(host, "usable_cpus", lambda: [*range(10)])
    monkeypatch.setattr(turns, "_core_of", lambda cpu: str(cpu % 5))
    assert turns.slot_cpus(2) == [[0, 5, 1, 6], [2, 7, 3, 8]]
    with pytest.raises(GradingError, match="this host gives 5"):
        turns.slot_cpus(6)


HOLDS = """
import os, sys
from searchgrade.sandbox.turns import timing_lock
with timing_lock(int(sys.argv[1])):
    print(*os.sched_getaffinity(0), flush=True)
    input()
"""


@needs_two_cores
@pytest.mark.alone
def test_jobs_in_slots_share_the_host_but_never_with_one_that_needs_it_whole():
    def start(slots):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen([sys.executable, "-c", HOLDS, str(slots)], text=True, **pipes)

    first, second = start(2), start(2)
    cpus = [set(one.stdout.readline().split()) for one in (first, second)]
    assert all(cpus) and not cpus[0] & cpus[1]
    whole = start(1)
    assert "Waiting" in whole.stderr.readline()
    third = start(2)
    assert "Waiting" in third.stderr.readline()
    first.communicate("\n")
    time.sleep(0.3)
    second.communicate("\n")
    assert len(whole.stdout.readline().split()) == len(os.sched_getaffinity(0))  # ahead of the third
    whole.communicate("\n")
    assert set(third.communicate("\n")[0].split()) in cpus


@needs_two_cores
@pytest.mark.alone
def test_two_gradings_are_timed_at_once_on_cores_of_their_own(grader):
    note = "import os, sys, time; print(time.time(), *os.sched_getaffinity(0)); time.sleep(2)"
    apps = [grader.submission(name, edit=note) for name in "ab"]
    alone = grader.call_grade("sparse", grader.submission())
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda app: grader.call_grade("sparse", app, slots=2), apps))
    (start, cpu), (other_start, other_cpu) = (
        (one.folder / "logs/round-1-candidate.stdout").read_text().split() for one in results
    )
    assert cpu != other_cpu and abs(float(start) - float(other_start)) < 2
    assert (
        results[0].details["slots"] == 2
        and results[0].details["digests"]["settings"] != alone.details["digests"]["settings"]
    )
    assert grader.call_grade("dense", apps[0].with_name("app"), slots=2).details["slots"] == 1


def test_more_slots_than_cores_are_refused(grader):
    with pytest.raises(GradingError, match="each slot needs a physical core"):
        grader.call_grade("sparse", grader.submission(), slots=4096)
    assert not grader.results.exists()


def test_each_seed_is_an_instance_and_the_leaderboard_ranks_the_mean(grader):
    options = {"min_accuracy": 0}
    apps = [
        grader.submission("right"),
        grader.submission("wrong", run="[ -e /dev/shm/x ] || { touch /dev/shm/x; exit 1; }"),
    ]
    run = grader.snakemake("leaderboard", apps, options, task="dense", seed=[1, 2])
    assert run.returncode == 0, run.stderr
    rows = tables.read_rows(grader.results / "leaderboard.parquet")
    assert sorted({row["dataset"] for row in rows}) == ["demo, mean of seeds 1, 2", "demo-1", "demo-2"]
    assert [(row["rank"], row["submission"], round(row["reward"], 2)) for row in rows[4:]] == [
        (1, "right", 1),
        (2, "wrong", 0.67),
    ]
    assert "mean of seeds 1, 2" in (grader.results / "leaderboard.html").read_text()

    before = [grader.details(f"dense/demo-{seed}/right") for seed in (1, 2)]
    assert before[0]["digests"]["data"] != before[1]["digests"]["data"]
    assert [
        one.details for one in grader.call_grade("dense", apps[0], options, seed=[1, 2]).instances
    ] == before


def test_a_program_gets_the_mean_and_the_worst_instance(grader):
    first_id = json.loads(
        Path(grader.verify("dense", seed=1).dataset.files["metadata.jsonl"]).read_text().splitlines()[0]
    )["doc_id"]
    app = grader.submission(run=f"grep -q {first_id} /task/data/metadata.jsonl || exit 1")
    result = grader.call_grade("dense", app, seed=[1, 2])
    assert [one.reward for one in result.instances] == [1, 0] and (result.reward, result.progress) == (
        0.5,
        0.75,
    )
    assert result.folder.parent.name == "demo-2" and "run.sh failed" in result.feedback


def test_seeds_are_refused_where_they_would_change_nothing(grader):
    data = generate_sparse(grader.folder / "data", documents=400, public=4, hidden=4, seed=0)
    with pytest.raises(GradingError, match="the same instance"):
        grader.call_grade("sparse", grader.submission(), dataset=data, seed=[1, 2])
    with pytest.raises(GradingError, match="seed"):
        grader.call_grade("sparse", grader.submission(), seed=[1, -2])
