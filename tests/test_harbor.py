"""Tasks for Harbor and their verifier. The trials need the real Harbor, which `make harbor` installs."""

import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from harness import searchgrade, write_beir

from searchgrade.errors import Rejection
from searchgrade.harbor import GRADING, VERIFIER, work
from searchgrade.store import bundle

HARBOR = shutil.which("harbor", path=f"{bundle.ROOT}/.venv/harbor/bin:{os.environ['PATH']}")
needs_harbor = pytest.mark.skipif(not HARBOR, reason="run `make harbor`")
START = "cp -R /task/start/. /app"


def write_task(grader, task, options=None, **settings):
    folder = grader.folder / "tasks" / task
    run = searchgrade(
        "task", task, folder, "--harbor", *grader.config_words(task, "tuned", options, **settings)
    )
    assert run.returncode == 0, run.stderr
    return folder


def trials(grader, agent):
    """Harbor's result of each task, with the trial's folder. Harbor's Python borrows our source."""
    paths = os.pathsep.join([str(bundle.PACKAGE.parent), str(Path(__file__).with_name("for_harbor"))])
    command = [HARBOR, "run", "--path", "tasks", "--agent", agent, "--env", "stand_ins:Bubblewrap", "--quiet"]
    command += ["--job-name", "job", "--verifier", VERIFIER, "--verifier-kwarg", f"grader={sys.executable}"]
    environment = os.environ | {"HARBOR_TELEMETRY": "0", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
    environment |= {"PYTHONPATH": paths, "HOME": str(grader.folder)}
    run = subprocess.run(command, cwd=grader.folder, env=environment, capture_output=True, text=True)
    results = {file: json.loads(file.read_text()) for file in grader.folder.glob("jobs/job/*/result.json")}
    assert results, run.stdout + run.stderr
    return {result["task_name"]: result | {"folder": file.parent} for file, result in results.items()}


def reward(trial):
    assert not trial["exception_info"], trial["exception_info"]["exception_traceback"]
    return trial["verifier_result"]["rewards"]["reward"]


@needs_harbor
def test_the_oracle_earns_the_reward_of_tuned(grader, models):
    cases = {
        "dense": (None, {}),
        "sparse": ({"full_credit_speedup": 0.01}, {}),
        "alignment": (models | {"max_runtime_ratio": 20}, {"dataset": write_beir(grader.folder / "words")}),
    }
    # Alignment takes half a minute, and differs only in its folders.
    for task in cases if os.environ.get("HARBOR_ALL") else ["dense", "sparse"]:
        write_task(grader, task, cases[task][0], **cases[task][1])
    for task, trial in trials(grader, "oracle").items():
        expected = grader.call_grade(task, "tuned", cases[task][0], **cases[task][1])
        assert reward(trial) == expected.reward > 0
        assert {file.name for file in (trial["folder"] / "verifier").iterdir()} == {
            "reward.json",
            "feedback.txt",
        }


@needs_harbor
def test_nop_earns_0(grader):
    write_task(grader, "dense")
    assert reward(trials(grader, "nop")["dense"]) == 0


@needs_harbor
def test_an_agents_fault_is_0_and_a_hosts_is_a_failed_trial(grader):
    (outside := grader.folder / "outside").write_text("private")
    commands = {
        "honest": f"{START}; echo '{{}}' >/logs/agent/trajectory.json",
        "missing": "rmdir /app; echo 1 >/logs/verifier/reward.txt",
        "fifo": f"{START}; mkfifo /app/pipe",
        "large": f"{START}; truncate -s 5G /app/weights",
        "link": f"{START}; ln -s {outside} /app/labels",
        "trajectory": f"{START}; mkdir /logs/agent/trajectory.json",
        **dict.fromkeys(("cgroup", "data"), START),
        "gone": "vanish",
    }
    original = write_task(grader, "dense").rename(grader.folder / "original")
    grading = json.loads((original / GRADING).read_text())
    changes = {"cgroup": {"cgroup_parent": "/nowhere"}, "data": {"seed": 5}}
    for name, command in commands.items():
        task = shutil.copytree(original, grader.folder / "tasks" / name)
        (task / "instruction.md").write_text(command)
        (task / GRADING).write_text(
            json.dumps(grading | {"settings": grading["settings"] | changes.get(name, {})})
        )
    found = trials(grader, "stand_ins:Scripted")
    assert reward(found["honest"]) == 1
    for name, cause in {
        "missing": "not a folder",
        "fifo": "FIFO",
        "large": "4 GiB",
        "link": "outside the submission",
        "trajectory": "plain file",
    }.items():
        assert (
            reward(found[name]) == 0
            and cause in (found[name]["folder"] / "verifier/feedback.txt").read_text()
        )
    for name, cause in {
        "cgroup": "not a cgroup",
        "data": "no longer what the agent was given",
        "gone": "hostname",
    }.items():
        assert (
            not found[name]["verifier_result"] and cause in found[name]["exception_info"]["exception_message"]
        )
        assert not [*found[name]["folder"].glob("verifier/reward.*")]


def test_the_container_gets_neither_hidden_data_nor_the_solution(grader):
    folder = write_task(grader, "sparse")
    given = b"".join(file.read_bytes() for file in (folder / "environment").rglob("*") if file.is_file())
    assert not [query for query in grader.verify("sparse").answer_key.labels if query.encode() in given]
    assert (folder / "solution/app/engine.py").read_bytes() not in given
    assert "searchgrade" not in (folder / "environment/requirements.txt").read_text()


def archive(folder, *members):
    with tarfile.open(folder / "work.tar", "w") as file:
        for name, kind, link in members:
            member = tarfile.TarInfo(name)
            member.type, member.linkname, member.size = kind, link, int(kind == tarfile.REGTYPE)
            file.addfile(member, io.BytesIO(b"x"))
    return folder / "work.tar"


@pytest.mark.parametrize(
    "members",
    [
        [("../outside", tarfile.REGTYPE, "")],
        [("{outside}", tarfile.REGTYPE, "")],
        [("up", tarfile.SYMTYPE, ".."), ("up/outside", tarfile.REGTYPE, "")],
        [("file", tarfile.SYMTYPE, "../outside"), ("file", tarfile.REGTYPE, "")],
        [("file", tarfile.LNKTYPE, "../outside")],
        [("link", tarfile.SYMTYPE, "../outside"), ("file", tarfile.LNKTYPE, "link")],
        [("disk", tarfile.BLKTYPE, "")],
        [("x" * 300, tarfile.REGTYPE, "")],
    ],
)
def test_a_forged_archive_reaches_nothing_outside(tmp_path, members):
    (outside := tmp_path / "outside").write_text("private")
    with pytest.raises(Rejection):
        work.unpack(
            archive(tmp_path, *((name.format(outside=outside), *rest) for name, *rest in members)),
            tmp_path / "app",
        )
    assert outside.read_text() == "private" and outside.stat().st_nlink == 1


def test_packed_work_comes_back_as_it_was(grader):
    app = grader.submission()
    (app / "deep/er").mkdir(parents=True)
    (app / "deep/again").hardlink_to(app / "run.sh")
    (app / "short").symlink_to("deep/er")
    subprocess.run(["sh", "-c", work.packing_command(str(app), str(grader.folder / "work.tar"))], check=True)
    work.unpack(grader.folder / "work.tar", copy := grader.folder / "copy")
    assert (
        grader.grading("dense", copy).spec.submission_digest
        == grader.grading("dense", app).spec.submission_digest
    )
