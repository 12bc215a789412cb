"""The rules own their files, so Snakemake's own options do what its users expect."""

import shutil

import pytest
from harness import rules_run, searchgrade, write_beir

from searchgrade.data.manifest import Manifest
from searchgrade.store import bundle, trees

APP = "dense/demo/app"


def state(folder):
    return {path: (path.lstat().st_ino, path.lstat().st_mtime_ns) for path in folder.rglob("*")}


def test_alignment_runs_through_snakemake_and_a_forced_baseline_is_the_same_byte_for_byte(grader, models):
    arguments = ("reward_alignment", grader.submission(), models)
    settings = {"dataset": write_beir(grader.folder / "words"), "cache": grader.folder / "cache"}
    run = grader.snakemake(*arguments, **settings)
    assert "alignment / words / app: reward 1.0000" in run.stdout, run.stderr
    assert {"fit_ridge_baseline", "time_against_teacher"} < rules_run(grader.folder)

    (index,) = grader.results.glob("alignment/words/.steps/baseline-*/index")
    before = {file: (file.stat().st_ino, file.read_bytes()) for file in trees.files_in(index)}
    assert (
        grader.snakemake(*arguments, flags=["--forcerun", "fit_ridge_baseline"], **settings).returncode == 0
    )
    assert before and set(trees.files_in(index)) == before.keys()
    assert all(
        file.stat().st_ino != inode and file.read_bytes() == content
        for file, (inode, content) in before.items()
    )


def test_forcing_a_rule_does_its_work_again(grader):
    settings = {"cache": grader.folder / "cache"}
    grader.grade("sparse", app := grader.submission(), **settings)
    labels = [
        file for file in Manifest.load(grader.last.step("data")).sha256 if file.endswith("queries.parquet")
    ]
    files = [grader.folder / labels[0], *trees.files_in(grader.last.step("baseline") / "index")]
    before, calls = [file.stat().st_mtime_ns for file in files], grader.last_calls()
    forced = ["--forcerun", "verify_assets", "build_starter", "time_against_starter"]
    assert grader.snakemake("reward_sparse", app, flags=forced, **settings).returncode == 0
    assert all(file.stat().st_mtime_ns > earlier for file, earlier in zip(files, before, strict=True))
    assert {call["seconds"] for call in calls}.isdisjoint(call["seconds"] for call in grader.last_calls())


@pytest.mark.alone
def test_a_reward_file_is_a_target_and_the_terminal_is_quiet_and_the_logs_are_not(grader):
    command = grader.command("reward_dense", grader.submission(run="echo noise >&2"), {"rounds": 5})
    command[7] = f"results/{APP}/reward.txt"
    run = searchgrade("run", *command[5:], cwd=grader.folder)
    assert (grader.results / APP / "reward.txt").read_text() == "1.0\n"
    assert len((run.stdout + run.stderr).splitlines()) <= 25 and "noise" not in run.stdout + run.stderr
    logs = {
        log.name.split("-")[0]: log.read_text() for log in grader.results.glob("dense/demo/.steps/**/*.log")
    }
    assert len(logs) == 7 and all("Done in" in text for text in logs.values())
    assert "60 documents, 3 hidden queries" in logs["data"]

    failed = grader.snakemake("reward_dense", grader.folder / "app", cgroup_parent="/nowhere")
    assert failed.returncode and len(failed.stderr.splitlines()) <= 15 and "Traceback" not in failed.stderr
    assert [
        log for log in grader.results.glob("dense/demo/.steps/**/build-*.log") if "Fix: " in log.read_text()
    ]


def test_a_dry_run_tells_the_truth_and_building_the_graph_changes_nothing(grader):
    grader.grade("dense", app := grader.submission())
    assert "Nothing to be done" in grader.snakemake("reward_dense", app, flags=["--dry-run"]).stdout
    (app / "edit.py").write_text("results.pop()")
    shutil.rmtree(grader.folder / ".snakemake")
    before = state(grader.results)
    planned = grader.snakemake("reward_dense", app, flags=["--dry-run"]).stdout
    assert (
        "rule build_index:" in planned and "rule reward:" in planned and "rule verify_assets:" not in planned
    )
    assert all(name in planned for name in ("dataset.json", "calls.parquet", f"{APP}/reward.txt"))
    for target in (grader.results / APP / "reward.json", f"./results/{APP}/reward.json"):
        command = grader.command("reward_dense", app, results="results")
        assert "rule build_index:" in searchgrade("run", "-n", target, *command[8:], cwd=grader.folder).stdout
    assert "build_index" in grader.snakemake("leaderboard", app, task="dense", flags=["--dag"]).stdout
    assert state(grader.results) == before


def test_delete_all_output_takes_the_reward_files_and_the_index(grader):
    grader.grade("dense", app := grader.submission())
    assert grader.snakemake("reward_dense", app, flags=["--delete-all-output"]).returncode == 0
    assert not [*(grader.results / APP).glob("*.*[nt]"), *grader.results.rglob("index.tar")]
    assert grader.grade("dense", app)["reward"] == 1


def test_as_a_module_a_rule_of_ones_own_reads_the_reward_and_follows_it(grader):
    app, copy = grader.submission(), grader.folder / "copy.txt"
    (grader.folder / "Snakefile").write_text(f"""
module grading:
    snakefile: {str(bundle.SNAKEFILE)!r}
    config: {grader.config("dense", app, results="results")!r}

use rule * from grading as graded_*

rule mine:
    input: "results/{APP}/reward.txt"
    output: "copy.txt"
    shell: "cp {{input:q}} {{output}}"
""")
    for edit, reward in (("", "1.0\n"), ("results.pop()", "0.0\n")):
        (app / "edit.py").write_text(edit)
        run = searchgrade(
            "run",
            "--snakefile",
            "Snakefile",
            "--cores",
            "2",
            "--force-use-threads",
            "mine",
            cwd=grader.folder,
        )
        assert run.returncode == 0 and copy.read_text() == reward, run.stderr
    assert [file.read_text() for file in grader.results.glob("dense/demo/.history/app/*/reward.txt")] == [
        "1.0\n"
    ]


def test_a_job_that_runs_in_a_snakemake_of_its_own_plans_only_its_task(grader):
    """So it is on a cluster. The other tasks have no submission of this name."""
    flags = ["--workflow-profile", "none", "--until", "verify_assets"]
    run = grader.snakemake("reward_sparse", "starter", flags=flags)
    assert run.returncode == 0 and [*grader.results.glob("sparse/demo/.steps/data-*/dataset.json")], (
        run.stderr
    )


@pytest.mark.parametrize("command", ["run", "grade", "clean"])
def test_help_fits_a_screen(command):
    lines = searchgrade(command, "--help").stdout.splitlines()
    assert 5 < len(lines) <= 24 and max(map(len, lines)) <= 80
