"""The whole workflow through Snakemake: what runs again, what is printed, and what is never left."""

import os
import shutil
import subprocess

import pytest
from harness import rules_run, searchgrade

from searchgrade.formats import tables
from searchgrade.store import bundle

APP = "dense/demo/app"


def rules_of(grader, run):
    assert run.returncode == 0, run.stderr
    return rules_run(grader.folder)


def test_only_what_a_change_affects_runs_again(grader):
    app, reward = grader.submission("my app"), grader.results / "dense/demo/my app/reward.txt"
    measuring = {"freeze_submission", "build_index", "restart_and_query", "metrics", "score", "reward"}
    first = grader.snakemake("reward_dense", app)
    assert rules_of(grader, first) == measuring | {"verify_assets"}
    assert "reward 1.0000" in first.stdout and str(reward.parent) in first.stdout

    again = grader.snakemake("reward_dense", app)
    assert rules_of(grader, again) == set() and again.stdout == first.stdout

    assert rules_of(grader, grader.snakemake("reward_dense", app, {"full_credit_p95_seconds": 0.001})) == {
        "score",
        "reward",
    }
    assert 0 < float(reward.read_text()) < 1

    status = (app / "edit.py").stat()
    (app / "edit.py").write_text("results.pop()")
    os.utime(app / "edit.py", ns=(status.st_atime_ns, status.st_mtime_ns))
    shutil.rmtree(grader.folder / ".snakemake")
    edited = grader.snakemake("reward_dense", app)
    assert rules_of(grader, edited) == measuring and float(reward.read_text()) == 0
    assert "Output line 1" in edited.stdout and "searchgrade replay" in edited.stdout


def test_a_run_that_was_asked_to_stop_early_reports_no_failure(grader):
    run = grader.snakemake("reward_dense", grader.submission(), flags=["--until", "verify_assets"])
    assert rules_of(grader, run) == {"verify_assets"}
    assert "no reward yet" in run.stderr and "no measurement" not in run.stderr


def changed_steps(before, after):
    return {step for step in before.keys if before.keys[step] != after.keys[step]} - {"publish"}


FROM_THE_BUILD = {"build", "rounds", "metrics", "score"}


@pytest.mark.parametrize(
    ("change", "steps"),
    [
        ({"options": {"min_accuracy": 0.5}}, {"score"}),
        ({"options": {"rounds": 2}}, {"rounds", "metrics", "score"}),
        ({"options": {"timeout_seconds": 3}}, {"rounds", "metrics", "score"}),
        ({"options": {"memory_bytes": "1 GiB"}}, FROM_THE_BUILD),
        ({"python": "/usr/bin/python3"}, FROM_THE_BUILD),
        ({"seed": 1}, {"data", *FROM_THE_BUILD}),
        ({"sparse": {"rounds": 2}}, set()),
    ],
)
def test_the_steps_that_a_setting_repeats(grader, change, steps):
    if "python" in change and not os.path.exists(change["python"]):
        pytest.skip("there is no second interpreter")
    assert changed_steps(grader.grading("dense"), grader.grading("dense", **change)) == steps


@pytest.mark.parametrize(
    ("file", "steps"),
    [
        ("tasks/dense/score.py", {"score"}),
        ("integrity/judge.py", {"score"}),
        ("sandbox/session.py", {"data", "freeze", *FROM_THE_BUILD}),
        ("tasks/dense/protocol.py", {"data", "freeze", *FROM_THE_BUILD}),
        ("tasks/sparse/protocol.py", set()),
        ("report/page.py", set()),
        ("cli.py", set()),
    ],
)
def test_the_steps_that_a_change_of_the_grader_repeats(grader, monkeypatch, file, steps):
    before = grader.grading("dense")
    copy = shutil.copytree(bundle.PACKAGE, grader.folder / "package")
    (copy / file).write_text((copy / file).read_text() + "\n")
    monkeypatch.setattr(bundle, "PACKAGE", copy)
    monkeypatch.setitem(vars(before.spec.task), "package", copy / "tasks/dense")
    assert changed_steps(before, grader.grading("dense")) == steps


def test_another_folder_of_the_same_name_is_never_taken_for_the_first(grader):
    grader.grade("dense", grader.submission("one/app"))
    run = grader.snakemake("reward_dense", grader.submission("two/app", run="exit 1"))
    (kept,) = grader.results.glob(f"{APP}.*")
    assert str(kept) in run.stdout
    assert (grader.details(APP)["reward"], grader.details(kept)["reward"]) == (0, 1)


def test_many_submissions_share_work_and_a_bad_one_stops_no_other(grader):
    apps = [
        grader.submission("one/app"),
        grader.submission("two/app", build="exit 1"),
        grader.folder / "typo",
    ]
    run = grader.snakemake("leaderboard", apps, task="dense")
    assert run.returncode and "typo: no measurement" in run.stderr
    assert run.stderr.count("verifying the data") == 1
    rows = tables.read_rows(grader.results / "leaderboard.parquet")
    assert [(row["rank"], row["submission"], row["reason"]) for row in rows] == [
        (1, "one-app", None),
        (2, "two-app", "build_failed"),
    ]


def test_calibration_and_snakemakes_report(grader):
    run = grader.snakemake("calibrate", "tuned", task="sparse")
    assert "two regenerations of starter agree: yes" in run.stdout, run.stderr
    assert "the gates can be passed (by tuned): yes" in run.stdout
    report = grader.snakemake("calibrate", "tuned", task="sparse", flags=["--report", "report.html"])
    assert report.returncode == 0, report.stderr
    assert "calibration.json" in (grader.folder / "report.html").read_text()


def test_two_gradings_take_turns_at_the_clock(grader):
    app = grader.submission(build="date +%s.%N; sleep 2; date +%s.%N")
    commands = [grader.command("reward_dense", app, results=grader.folder / name) for name in "ab"]
    runs = [subprocess.Popen(command, cwd=grader.folder, stderr=subprocess.DEVNULL) for command in commands]
    assert [run.wait() for run in runs] == [0, 0]
    spans = [(grader.folder / name / APP / "logs/build.stdout").read_text().split() for name in "ab"]
    (_, first_end), (second_start, _) = sorted(spans)
    assert first_end < second_start


def test_new_replay_and_export(grader):
    assert searchgrade("new", "alignment", grader.folder / "mine").returncode == 0
    assert not [path for path in (grader.folder / "mine").iterdir() if path.is_symlink()]
    assert "not empty" in searchgrade("new", "dense", grader.folder / "mine").stderr

    third_call_fails = (
        "echo >> /dev/shm/calls; [ $(wc -l < /dev/shm/calls) = 3 ] && echo '\033[2Jboom' >&2 && exit 4"
    )
    grader.grade("dense", grader.submission(run=third_call_fails))
    replay = searchgrade("replay", grader.results / APP, "round-1-query-3")
    assert replay.returncode == 1 and "\\x1b[2Jboom" in replay.stdout and "status 4" in replay.stdout
    assert searchgrade("replay", grader.results / APP, "build").returncode == 0

    lines = [line.split() for line in searchgrade("export", grader.results / APP).stdout.splitlines()]
    rankings = tables.read_rows(grader.results / APP / "rankings.parquet")
    assert lines == [
        [row["query_id"], "Q0", row["doc_id"], str(row["rank"]), str(-row["rank"]), "app"] for row in rankings
    ]
    assert len(lines) == 6
