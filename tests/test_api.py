"""`searchgrade.grade` and `searchgrade grade`, with real workers."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from harness import another_user, rules_run, searchgrade

from searchgrade import GradingError
from searchgrade.runner import workers
from searchgrade.sandbox import hierarchy
from searchgrade.sandbox.temporary_folders import PREFIX


@pytest.fixture(autouse=True)
def no_worker_is_left():
    yield
    workers.end_idle()
    assert not psutil.Process().children()


@pytest.mark.alone
def test_a_result_has_the_reward_and_its_folder_and_nothing_is_printed(grader, capfd):
    result = grader.call_grade("dense", grader.submission())
    assert (result.reward, result.status, result.reason, result.metrics["accuracy"]) == (1, "scored", None, 1)
    assert result.folder == grader.results / "dense/demo/app" and result.details == grader.details(
        result.folder
    )
    broken = grader.call_grade("dense", grader.submission(build="exit 1"), name="second try")
    assert (broken.reward, broken.reason, broken.folder.name) == (0, "build_failed", "second try")
    assert capfd.readouterr() == ("", "") and len(psutil.Process().children()) == 1


@pytest.mark.parametrize(
    ("task", "settings", "message"),
    [
        ("dens", {}, "no task 'dens'. The tasks are: "),
        ("dense", {"sed": 1}, "sed: there is no such setting"),
        ("dense", {"name": "../up"}, "cannot name a result's folder"),
        ("dense", {"cgroup_parent": "/nowhere"}, "Fix: "),
    ],
)
def test_no_measurement_is_an_error(grader, task, settings, message):
    with pytest.raises(GradingError, match=message):
        grader.call_grade(task, grader.submission(), **settings)
    assert not [*grader.folder.rglob("reward.*")]


def test_either_route_finds_the_others_work_done(grader):
    first = grader.call_grade("sparse", app := grader.submission())
    run = grader.snakemake("reward_sparse", app)
    assert run.returncode == 0 and not rules_run(grader.folder) and f"reward {first.reward:.4f}" in run.stdout

    assert grader.snakemake("reward_sparse", app, {"rounds": 2}).returncode == 0
    assert rules_run(grader.folder) == {"time_against_starter", "metrics", "score", "reward"}
    second = grader.details(first.folder)
    assert grader.call_grade("sparse", app, {"rounds": 2}).details == second != first.details


def test_threads_and_processes_that_share_results_each_get_their_own(grader):
    apps = [grader.submission(f"{number}/app", build="exit 1" if number % 2 else "") for number in range(4)]
    code = (
        "import json, sys, searchgrade; print(searchgrade.grade('dense', **json.loads(sys.argv[1])).folder)"
    )
    command = [sys.executable, "-c", code, json.dumps(grader.config("dense", apps[3]))]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as other,
        ThreadPoolExecutor(3) as threads,
    ):
        results = list(threads.map(lambda app: grader.call_grade("dense", app), apps[:3]))
        folders = [*(result.folder for result in results), other.stdout.read().strip()]
    assert [result.reward for result in results] == [1, 0, 1]
    assert [grader.details(folder)["sources"]["submission"] for folder in folders] == list(map(str, apps))
    assert [grader.call_grade("dense", app).details for app in apps] == list(map(grader.details, folders))


def test_a_grading_does_not_wait_for_another_that_is_with_its_judge(grader):
    from servers import serving

    asked, may_answer = threading.Event(), threading.Event()

    def slow_judge(request):
        request.rfile.read(int(request.headers["Content-Length"]))
        asked.set()
        assert may_answer.wait(120)
        body = json.dumps({"choices": [{"message": {"content": '{"verdict": "pass"}'}}]}).encode()
        return 200, body, len(body)

    with serving(slow_judge) as address, ThreadPoolExecutor(1) as threads:
        judged = threads.submit(
            grader.call_grade, "dense", grader.submission("one/app"), integrity={"url": address, "model": "m"}
        )
        assert asked.wait(120)
        other = grader.call_grade("dense", grader.submission("two/app"))
        assert not judged.done()
        may_answer.set()
        assert judged.result().folder != other.folder and judged.result().reward == other.reward == 1


def test_a_kept_worker_follows_the_callers_folder_and_environment(grader, monkeypatch):
    first = grader.call_grade("dense", grader.submission())
    monkeypatch.chdir(grader.folder)
    monkeypatch.setenv("XDG_STATE_HOME", another_user(grader.folder / "another user"))
    second = grader.call_grade("dense", "app", results="here")
    assert second.folder == grader.folder / "here/dense/demo/app"
    assert second.details["digests"]["secret"] != first.details["digests"]["secret"]


@pytest.mark.alone
def test_an_interrupted_call_takes_its_sandbox_down(grader):
    def interrupt_once_it_builds():
        while not any(child.name() == "sleep" for child in psutil.Process().children(recursive=True)):
            time.sleep(0.05)
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt_once_it_builds, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        grader.call_grade("dense", grader.submission(build="exec sleep 99"))
    assert not psutil.Process().children()
    assert not [child for parent in hierarchy.possible_parents(None) for child in parent.glob(f"{PREFIX}*")]


def test_the_command_prints_one_object_or_a_summary_and_fails_without_a_measurement(grader):
    words = grader.command("reward_dense", "ignored", results="1.10")[8:]
    words = ["grade", "dense", grader.submission(run="echo noise"), *words]
    run = searchgrade(*words, "--json", cwd=grader.folder)
    folder = grader.folder / "1.10/dense/demo/app"
    assert (
        json.loads(run.stdout)
        == grader.details(folder) | {"folder": str(folder), "feedback": "The reward is 1."}
        and "timing" in run.stderr
    )
    assert "dense / demo / app: reward 1.0000" in searchgrade(*words, cwd=grader.folder).stdout
    failed = searchgrade(*words, "cgroup_parent=/nowhere", "--json", cwd=grader.folder)
    assert (failed.returncode, failed.stdout) == (1, "") and "Fix: " in failed.stderr
