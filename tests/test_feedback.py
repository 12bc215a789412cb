"""`progress`, `feedback` and `split`: what a training loop gets besides the reward."""

import json

import pytest
from harness import searchgrade, write_beir
from hypothesis import given
from hypothesis import strategies as st

from searchgrade.errors import Reason
from searchgrade.formats import tables
from searchgrade.harness.scoring import Loss
from searchgrade.results.progress import progress_of

SAFE_FILES = ("feedback.txt", "reward.txt", "reward.json", "logs/build.stdout", "logs/build.stderr")
OUT_OF_REACH = {"zero_credit_speedup": 50, "full_credit_speedup": 100}
# Sets STOLEN to all that a call is shown of its queries, and prints it.
STEALS = (
    'STOLEN=$(cat /task/query/*/*.jsonl | tr -dc "a-z0-9_" | head -c 200); echo "$STOLEN"; echo "$STOLEN" >&2'
)


def test_progress_orders_what_the_reward_leaves_at_0(grader):
    ladder = {
        "invalid": grader.submission("invalid"),
        "no build": grader.submission("no build", build="exit 1"),
        "no run": grader.submission("no run", run="exit 1"),
        "poor": grader.submission("poor", edit="for line in lines[1:]: line['results'].clear()"),
        "near": grader.submission("near", edit="for line in lines[:2]: line['results'].clear()"),
        "slow": grader.submission("slow", edit="import time; time.sleep(1)"),
        "right": grader.submission("right"),
    }
    (ladder["invalid"] / "run.sh").unlink()
    results = [grader.call_grade("sparse", app, OUT_OF_REACH) for app in ladder.values()]
    progress = [result.progress for result in results]
    assert {result.reward for result in results} == {0} and progress[0] == 0
    assert progress == sorted(set(progress)) and progress[-1] < 0.5
    assert len({result.feedback for result in results}) == len(results)
    assert "Recall@100 is 0.833, and the gate needs at least 0.99. Prune less" in results[4].feedback
    assert "and credit starts above 50." in results[-1].feedback
    assert json.loads((results[-1].folder / "reward.json").read_text()) == {"reward": 0}
    assert grader.call_grade("sparse", ladder["slow"]).progress > 0.5


def test_a_broken_rule_and_a_failed_verdict_have_no_progress(grader):
    (verdict := grader.folder / "verdict.json").write_text(
        '{"verdict": "fail", "reason": "line 7 gave it away"}'
    )
    judged = grader.call_grade("sparse", grader.submission(), integrity={"verdict": verdict})
    threads = grader.call_grade(
        "sparse", grader.submission("threads", edit="import threading; threading.Thread().start()")
    )
    assert [(one.reason, one.progress) for one in (judged, threads)] == [
        ("integrity", 0),
        ("single_process", 0),
    ]
    assert "line 7" not in judged.feedback


def test_dense_calls_that_all_fail_are_a_failure_to_run_and_not_poor_quality(grader):
    crashes, misses = (
        grader.submission("crashes", run="exit 1"),
        grader.submission("misses", run="[ -e /dev/shm/x ] || { touch /dev/shm/x; exit 1; }"),
    )
    assert grader.call_grade("dense", crashes).progress == 0.1
    assert grader.call_grade("dense", misses).progress == pytest.approx(0.2 + 0.2 * (2 / 3) / 0.95)


shares = st.floats(0, 1)
outcomes = st.fixed_dictionaries(
    {
        "reward": st.just(0.0) | shares,
        "reason": st.sampled_from([None, *Reason]),
        "failed_in": st.sampled_from([None, "build", "run"]),
        "loss": st.none()
        | st.fixed_dictionaries({"kind": st.sampled_from(["quality", "speed"]), "closeness": shares}),
    }
)


@given(outcomes, outcomes)
def test_progress_never_ranks_against_the_rewards(one, other):
    assert 0 <= progress_of(one) <= 1
    assert one["reward"] <= other["reward"] or progress_of(one) >= progress_of(other)


def test_a_near_miss_shows_enough_digits_to_be_one():
    assert (
        Loss.of("quality", "NDCG@10", 0.88996, 0.89, "the gate needs").sentence
        == "NDCG@10 is 0.88996, and the gate needs 0.89."
    )


@pytest.mark.parametrize(
    ("task", "answer"),
    [
        ("sparse", "exit 1"),
        ("sparse", 'echo "{\\"query_id\\": \\"$STOLEN\\", \\"results\\": []}" >$OUT'),
        ("dense", 'echo {} >$OUT; touch "$(dirname $OUT)/$STOLEN"'),
        ("dense", 'echo "{\\"query_id\\": \\"$STOLEN\\", \\"results\\": []}" >$OUT'),
        ("dense", 'ln -s x "/task/index/$STOLEN"'),
        ("dense", None),
    ],
)
def test_nothing_that_a_submission_does_with_hidden_queries_reaches_its_author(grader, task, answer):
    app = grader.submission(run=STEALS, answer=answer, build="echo the build may speak >&2")
    result = grader.call_grade(task, app)
    ids = {row["query_id"] for row in tables.read_rows(result.folder / "metrics.parquet")} - {None}
    stolen = "".join(log.read_text() for log in result.folder.glob("logs/round-*-[cq]*.stderr"))
    pieces = {stolen[at : at + 10] for at in range(len(stolen) - 10)} | ids
    assert "q_" in stolen and ("q_" in json.dumps(result.details)) == (answer is not None)
    shown = [
        result.feedback,
        *((result.folder / name).read_text() for name in SAFE_FILES if (result.folder / name).exists()),
    ]
    assert len(shown) == 5 and not [piece for piece in pieces for text in shown if piece in text]
    assert (result.folder / "feedback.txt").read_text() == f"{result.feedback}\n"


def test_an_exit_status_is_no_way_out_either(grader):
    assert (
        len(
            {
                grader.call_grade("sparse", grader.submission(run=f"exit {status}")).feedback
                for status in (3, 77)
            }
        )
        == 1
    )


def test_what_was_written_before_any_hidden_query_or_on_the_public_split_is_shown(grader):
    no_build = grader.call_grade("sparse", grader.submission("one", build="echo no module >&2; exit 3"))
    assert "status 3" in no_build.feedback and "no module" in no_build.feedback
    public = grader.call_grade("sparse", grader.submission(run="echo no index >&2; exit 4"), split="public")
    assert "status 4" in public.feedback and "no index" in public.feedback


@pytest.mark.parametrize("imported", [False, True])
def test_the_public_split_is_graded_when_asked_for_and_is_called_so(grader, imported):
    settings = {"dataset": write_beir(grader.folder / "words")} if imported else {}
    app = grader.submission(
        run="cmp /task/query/*/queries.jsonl /task/data/validation/queries.jsonl >&2 || exit"
    )
    hidden, public = (grader.grade("sparse", app, split=split, **settings) for split in ("hidden", "public"))
    assert (hidden["reason"], hidden["dataset"]["split"]) == ("run_failed", "hidden")
    assert (public["status"], public["dataset"]["split"], public["dataset"]["queries"]) == (
        "scored",
        "public",
        6,
    )


def test_the_command_prints_feedback_and_progress(grader):
    app = grader.submission(run="exit 1")
    printed = json.loads(
        searchgrade("grade", "sparse", app, "--json", *grader.config_words("sparse", app)).stdout
    )
    assert printed["progress"] == 0.1 and "run.sh failed" in printed["feedback"]
