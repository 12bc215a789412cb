"""A submission that is certain of 0 stops there, and the missing rounds are timed if a gate is loosened."""

import pytest
import yaml

from searchgrade.store import bundle

FIVE = {"rounds": 5}
MISSES = "for line in lines[:3]: line['results'].clear()"
FIRST_CALL_FAILS = "[ -e /dev/shm/called ] || { touch /dev/shm/called; exit 1; }"


def rounds_of(grader):
    return {
        number: [call["seconds"] for call in grader.last_calls() if call["round"] == number]
        for number in range(1, 6)
    }


@pytest.mark.parametrize(
    ("task", "parts", "tight", "loose", "timed"),
    [
        ("dense", {"run": FIRST_CALL_FAILS}, {}, {"min_accuracy": 0.5}, 3),
        ("sparse", {"edit": MISSES}, {}, {"min_ndcg_at_10": 0.1, "min_recall_at_100": 0.1}, 1),
        ("sparse", {}, {"zero_credit_speedup": 1000, "full_credit_speedup": 2000}, {}, 3),
    ],
)
def test_rounds_are_left_out_and_made_up(grader, task, parts, tight, loose, timed):
    details = grader.grade(task, app := grader.submission(**parts), FIVE | tight)
    before = rounds_of(grader)
    assert (details["reward"], details["rounds_timed"]) == (0, timed)
    assert [bool(seconds) for seconds in before.values()] == [number <= timed for number in before]

    details, after = grader.grade(task, app, FIVE | loose), rounds_of(grader)
    assert details["reward"] > 0 and details["rounds_timed"] == 5 and all(after.values())
    assert all(after[number] == before[number] for number in range(1, timed + 1))


def test_an_oom_kill_ends_the_dense_rounds(grader):
    details = grader.grade(
        "dense", grader.submission(edit="b'x' * (100 << 20)"), FIVE | {"memory_bytes": "64 MiB"}
    )
    assert (details["reason"], len(grader.last_calls())) == ("out_of_memory", 1)


def test_a_broken_submission_costs_no_references_time_unless_the_benchmarks_order_is_asked_for(grader):
    benchmark = yaml.safe_load((bundle.ROOT / "config/benchmark.yaml").read_text())["sparse"]
    for options, roles in (({}, ["candidate"]), (benchmark, ["starter", "candidate"])):
        assert (
            grader.grade("sparse", grader.submission(run="exit 1"), FIVE | options)["reason"] == "run_failed"
        )
        assert [call["role"] for call in grader.last_calls()] == roles
