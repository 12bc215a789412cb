"""What a training loop cares about: how many gradings a host gives, and how steady their rewards are."""

import json
import shutil
import statistics
import subprocess
import time
from collections.abc import Sequence
from typing import Any

import searchgrade
from benchmarks.grading import LAST_SHARED_RULE, SEARCHGRADE, Workbench, print_table
from searchgrade.results import published

SUBMISSIONS, GRADINGS = 8, 10


def _spread(rewards: Sequence[float]) -> dict[str, float]:
    return {
        "least": min(rewards),
        "mean": statistics.fmean(rewards),
        "most": max(rewards),
        "deviation": statistics.stdev(rewards),
    }


def _grade(bench: Workbench, task: str, **settings: Any) -> tuple[searchgrade.Result, float]:
    """Return a new grading of `tuned`, and its time."""
    started, results = time.monotonic(), bench.new_results()
    result = searchgrade.grade(task, "tuned", results=results, cache=bench.cache, seed=bench.seed, **settings)
    seconds = time.monotonic() - started
    shutil.rmtree(results)
    return result, seconds


def quick(bench: Workbench) -> None:
    """Alignment's `tuned` on the demo, with and without `quick`, once the references' answers are kept."""
    _grade(bench, "alignment", quick=True, alignment={"rounds": 1})
    rows = []
    for is_quick in (False, True):
        result, seconds = _grade(bench, "alignment", quick=is_quick)
        figures = {name: result.metrics[name] for name in ("build_seconds", "seconds", "teacher_seconds")}
        rows.append({"quick": is_quick, "grading, s": seconds, "reward": result.reward} | figures)
    print_table("A grading with and without `quick`", rows)


def slots(bench: Workbench) -> None:
    """Eight copies of sparse `tuned` on the demo in one run of the workflow, with one slot and with two."""
    apps, rows = [str(bench.scratch / f"copy-{number}") for number in range(SUBMISSIONS)], []
    for app in apps:
        subprocess.run([SEARCHGRADE, "new", "sparse", app], check=True, capture_output=True)
    for count in (1, 2):
        results = bench.new_results()
        command = bench.command("reward_sparse", results, submission=json.dumps(apps), slots=count)
        bench.time([*command, "--until", LAST_SHARED_RULE["sparse"]])
        started = time.monotonic()
        subprocess.run(command, cwd=bench.scratch, check=True, capture_output=True)
        row = {"slots": count, "all, s": time.monotonic() - started}
        details = [json.loads(file.read_bytes()) for file in results.glob(f"*/*/copy-*/{published.DETAILS}")]
        row |= {
            name: statistics.fmean(one["metrics"][name] for one in details)
            for name in ("seconds", "starter_seconds")
        }
        row["timed again"] = sum(len(one["retimed"]) for one in details)
        rows.append(row | _spread([one["reward"] for one in details]))
        shutil.rmtree(results)
    print_table(f"{SUBMISSIONS} submissions and their rewards", rows)


def steadiness(bench: Workbench) -> None:
    """Ten gradings of sparse `tuned` on the demo, with the rounds that `calibrate` asks for."""
    results = bench.new_results()
    subprocess.run(bench.command("calibrate", results, task="sparse"), cwd=bench.scratch, check=True)
    report = json.loads((results / "sparse" / "demo" / published.CALIBRATION).read_bytes())
    rounds = report["steadiness"]["rounds_needed"]
    graded = [_grade(bench, "sparse", sparse={"rounds": rounds})[0] for _ in range(GRADINGS)]
    rewards = [result.reward or 0 for result in graded]
    row = {"rounds": rounds, "at full credit": rewards.count(1)} | _spread(rewards)
    print_table(f"{GRADINGS} gradings, each with a new build", [row])
