"""A result is never stale, lost or credited to another folder."""

import json
import os
import shutil
from pathlib import Path

import pytest
from harness import Grader, searchgrade, write_beir

from searchgrade.errors import GradingError
from searchgrade.formats import tables
from searchgrade.report.leaderboard import write_leaderboard
from searchgrade.results import published
from searchgrade.results.summary import summary
from searchgrade.settings.general import Settings
from searchgrade.settings.loading import as_typed
from searchgrade.store import bundle
from searchgrade.submissions.naming import resolve
from searchgrade.tasks import load_settings

APP = "dense/demo/app"
BUNDLED = {name: bundle.SUBMISSIONS / "dense" / name for name in ("exact", "tuned")}
FORMAT_1 = Path(__file__).with_name("format-1")


def ranked(results):
    write_leaderboard(results)
    return {row["submission"]: row["reward"] for row in tables.read_rows(results / "leaderboard.parquet")}


def history(grader, name="app"):
    return sorted((grader.results / "dense/demo/.history" / name).glob("*"))


def contents(folder):
    return {str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["reward_dense", "--config", "submision=app"], "submision: there is no such setting"),
        (["reward_dense", "--config", "result=elsewhere"], "result: there is no such setting"),
        (["reward_dense", "--config", "submission=two/app", "sed=1"], "sed: there is no such setting"),
        (["reward_dense", "--config", "submission=tow/app"], "neither a bundled name nor a folder"),
        (["reward_dense", "--config", "submission=one/app", "dataset=lost/demo"], "`dataset` must be"),
        (["reward_dense", "--config", "submission=one/app", "hidden=nowhere"], "not a folder"),
        (["reward_dense", "submission=one/app"], "Put --config before"),
        (
            ["{results}/dense/demo/app/details.json", "--config", "submission=one/app", "dataset=full"],
            "and not",
        ),
    ],
)
def test_a_refused_command_touches_no_result(grader, words, message):
    grader.grade("dense", grader.submission("one/app"))
    shutil.copytree(grader.results / APP, grader.results / "dense/demo/tuned")
    grader.submission("two/app")
    before = contents(grader.results)
    run = searchgrade("run", *(word.format(results=grader.results) for word in words), cwd=grader.folder)
    assert run.returncode and message in run.stderr and "Traceback" not in run.stderr
    assert contents(grader.results) == before


@pytest.mark.parametrize(
    "change", [{"seed": 1}, {"unenforced": True}, {"options": {"min_accuracy": 0.5}}, {}]
)
def test_a_replaced_result_moves_into_the_history_and_is_not_ranked(grader, change):
    grader.grade("dense", app := grader.submission(build="echo > $DIR/index", run="echo a log"))
    before = contents(grader.results / APP)
    if not change:
        (app / "edit.py").write_text("results.pop()")
    details = grader.grade("dense", app, **change)
    (kept,) = history(grader)
    assert contents(kept) == before and "logs/round-1-query-1.stdout" in before
    assert not os.path.lexists(kept / ".steps") and len([*grader.results.rglob("index.tar")]) == 1
    assert ranked(grader.results) == {"app": details["reward"]}
    assert searchgrade("export", kept).stdout.count("Q0") == 9


def test_a_grading_that_cannot_measure_leaves_no_reward_and_loses_none(grader):
    grader.grade("dense", app := grader.submission())
    run = grader.snakemake("reward_dense", app, cgroup_parent="/nowhere")
    assert run.returncode and "Fix: " in run.stderr[-800:] and "Traceback" not in run.stderr[-800:]
    assert not contents(grader.results / APP)
    assert [(kept / "reward.txt").read_text() for kept in history(grader)] == ["1.0\n"]


def test_a_forced_grading_keeps_the_result_that_it_replaces(grader):
    first = grader.grade("dense", app := grader.submission())
    run = grader.snakemake("reward_dense", app, flags=["--forcerun", "build_index"])
    assert run.returncode == 0, run.stderr
    assert [grader.details(kept) for kept in history(grader)] == [first] != [grader.details(APP)]


@pytest.mark.parametrize("how", ["broken", "failing verdict"])
def test_each_folder_is_ranked_once_by_its_current_result(grader, how):
    one, two = grader.submission("one/app"), grader.submission("two/app")
    grader.grade("dense", one)
    grader.grade("dense", two)
    assert sorted(ranked(grader.results).values()) == [1, 1]
    (verdict := grader.folder / "verdict.json").write_text('{"verdict": "fail"}')
    if how == "broken":
        grader.grade("dense", grader.submission("one/app", run="exit 1"))
    else:
        grader.grade("dense", one, integrity={"verdict": verdict})
    by_folder = {
        grader.details(f"dense/demo/{name}")["sources"]["submission"]: reward
        for name, reward in ranked(grader.results).items()
    }
    assert by_folder == {str(one): 0, str(two): 1} and len(ranked(grader.results)) == 2


def test_a_moved_project_lists_its_submission_once(tmp_path, cache):
    grader = Grader(tmp_path / "before", cache)
    grader.grade("dense", grader.submission())
    grader = Grader(grader.folder.rename(tmp_path / "after"), cache)
    grader.grade("dense", grader.submission(run="exit 1"))
    assert ranked(grader.results) == {"app": 0} and len(history(grader)) == 1


def test_a_name_that_could_be_ours_or_the_users_is_an_error_that_names_both(grader, monkeypatch):
    monkeypatch.chdir(grader.folder)
    assert resolve(BUNDLED, "exact")[0].is_bundled
    own, sheet = grader.submission("exact"), grader.folder / "entries.tsv"
    sheet.write_text("name\tpath\nann\texact\n")
    for setting in ("exact", ("exact", "tuned"), str(sheet)):
        with pytest.raises(GradingError, match=f"could mean {own} or the bundled engine"):
            resolve(BUNDLED, setting)
    assert resolve(BUNDLED, "./exact")[0].path == own and resolve(BUNDLED, "bundled:exact")[0].is_bundled


@pytest.mark.parametrize("name", ["1.10", "2027_01_04", "010", "1e3", "true"])
def test_a_path_that_looks_like_a_number_is_taken_as_typed(name):
    names = (
        "submission",
        "dataset",
        "results",
        "cache",
        "hidden",
        "secret",
        "python",
        "cgroup_parent",
        "assets_lock",
    )
    settings = Settings.load(as_typed(dict.fromkeys(names, 1.1), [f"{key}={name}" for key in names]))
    assert {Path(getattr(settings, key)).name for key in names} == {name}


@pytest.mark.parametrize(
    "config",
    [
        {"submission": 1.1},
        {"submission": ["a", 1.1]},
        {"results": 20270104},
        {"integrity": {"verdict": 1.1}},
        {"dense": {"encoder": 1.1}},
    ],
)
def test_a_path_that_a_settings_file_made_a_number_is_refused_with_the_fix(config):
    with pytest.raises(GradingError, match="put it in quotes"):
        load_settings(config, "dense")


def test_snakemake_grades_the_folders_that_were_typed(grader):
    grader.submission("1.1", run="exit 1")
    for name in ("1.10", "1.20"):
        grader.submission(name)
    command = grader.command("reward_dense", "1.10", results="2027_01_04")
    assert searchgrade("run", *command[5:], cwd=grader.folder).returncode == 0
    assert (grader.folder / "2027_01_04/dense/demo/1.10/reward.txt").read_text() == "1.0\n"
    command = grader.command("reward_dense", "[1.10,1.20]")
    assert (
        "dense/demo/1.20/details.json"
        in searchgrade("run", "--dry-run", *command[5:], cwd=grader.folder).stdout
    )


@pytest.mark.parametrize("lost", ["metrics.parquet", "calls.parquet", "details.json", "reward.txt"])
def test_a_damaged_result_is_named_and_the_rest_are_ranked(tmp_path, lost, capsys):
    results = shutil.copytree(FORMAT_1, tmp_path / "results")
    shutil.copytree(results / APP, results / "dense/demo/whole")
    (results / APP / lost).unlink()
    write_leaderboard(results)
    rows = tables.read_rows(results / "leaderboard.parquet")
    assert [row["submission"] for row in rows if row["task"] == "dense"] == ["whole"] and len(rows) == 3
    for told in (capsys.readouterr().err, (results / "leaderboard.html").read_text()):
        assert f"{APP} is not ranked" in told


def test_results_of_format_1_open_whole_and_stay_as_they_are(tmp_path):
    results = shutil.copytree(FORMAT_1, tmp_path / "results")
    write_leaderboard(results)
    rows = tables.read_rows(results / "leaderboard.parquet")
    assert len(rows) == 3
    for row in rows:
        folder = results / row["task"] / row["dataset"] / "app"
        assert row["reward"] == json.loads((folder / "reward.json").read_text())["reward"]
        assert (
            f"reward {row['reward']:.4f}" in summary(folder)
            and " Q0 " in searchgrade("export", folder).stdout
        )
    assert contents(results).items() >= contents(FORMAT_1).items()


def test_a_result_of_format_1_is_kept_when_a_new_one_takes_its_place(grader):
    shutil.copytree(FORMAT_1, grader.results)
    grader.grade("dense", grader.submission())
    kept = [contents(file.parent) for file in grader.results.glob("dense/**/details.json")]
    assert len(kept) == 2 and contents(FORMAT_1 / APP) in kept


def test_a_result_appears_whole_or_not_at_all(grader, monkeypatch):
    """Whatever the grader does to a file, a signal could come next."""
    folder, looks = grader.results / APP, []

    def looking(act):
        def acting(*arguments, **options):
            outcome = act(*arguments, **options)
            looks.append({path.name for path in folder.glob("*")})
            return outcome

        return acting

    for name in ("rename", "replace", "unlink", "mkdir", "symlink"):
        monkeypatch.setattr(os, name, looking(getattr(os, name)))
    for seed in (0, 1):
        grader.grade("dense", grader.submission(), seed=seed)
    whole = {
        published.DETAILS,
        *published.REWARDS,
        *published.TABLES,
        published.FEEDBACK,
        published.LOGS,
        published.STEPS,
    }
    assert {frozenset(look) for look in looks} == {frozenset(), frozenset(whole)}


def test_labels_in_a_file_of_any_name_are_graded_again_when_they_change(grader):
    folder = write_beir(grader.folder / "data")
    labels = (folder / "qrels/test.tsv").rename(folder / "qrels/qrels.test")
    before = grader.verify("sparse", dataset=folder).dataset.digest
    labels.write_text(labels.read_text().replace("\t1\n", "\t2\n"))
    assert grader.verify("sparse", dataset=folder).dataset.digest != before
