"""`searchgrade compare`."""

import json

import pytest
from harness import searchgrade

FORTY = {"queries": 40, "rounds": 2, "min_ndcg_at_10": 0, "min_recall_at_100": 0}


def test_a_result_is_compared_with_another_or_with_its_history(grader):
    before = grader.grade("sparse", grader.submission(), FORTY)["metrics"]
    after = grader.grade(
        "sparse", grader.submission(edit="for line in lines[:8]: line['results'].clear()"), FORTY
    )["metrics"]
    lost, folder = list(grader.verify("sparse", FORTY).answer_key.labels)[:8], grader.last.folder
    found = json.loads(searchgrade("compare", folder, "--json").stdout)
    metrics = {one["metric"]: one for one in found["metrics"]}
    assert (metrics["ndcg_at_10"]["first"], metrics["ndcg_at_10"]["second"]) == (
        before["ndcg_at_10"],
        after["ndcg_at_10"],
    )
    # 8 of 40 has a standard error of 0.063. Unpaired, the starter's own metrics would vary too.
    assert metrics["recall_at_100"]["interval"] == pytest.approx([-0.325, -0.085], abs=0.03)
    assert (metrics["starter_ndcg_at_10"]["interval"], metrics["build_seconds"]["interval"]) == ([0, 0], None)
    assert {one["query_id"] for one in found["changed_queries"]} == set(lost) and not found[
        "other_conditions"
    ]

    told = searchgrade("compare", folder, found["first"]).stdout
    assert "Of 40 queries, 8 got better and 0 worse." in told and lost[0] in told


def test_what_cannot_be_paired_is_refused_and_a_failure_has_only_its_reward(grader):
    results = {
        "good": grader.call_grade("dense", grader.submission("good")),
        "broken": grader.call_grade("dense", grader.submission("broken", build="exit 1")),
        "seed": grader.call_grade("dense", grader.submission("seed"), seed=1),
        "task": grader.call_grade("sparse", grader.submission("task")),
    }

    def compare(*names):
        return searchgrade("compare", *(results[name].folder for name in names))

    assert "-1 to -1  *" in compare("good", "broken").stdout
    assert "only 0 of their queries in common" in compare("good", "seed").stderr
    assert "two tasks" in compare("good", "task").stderr and "no earlier result" in compare("good").stderr
