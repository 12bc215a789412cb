"""What a grading costs outside the submission's own processes, through each interface."""

import json
import shutil
import statistics
import subprocess
import sys
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import searchgrade
from benchmarks.grading import SEARCHGRADE, Workbench, print_table
from searchgrade.formats import tables
from searchgrade.results import published

REPEATS = 3
LONG_SECONDS = 40
"""A grading that takes this long is timed once through each interface."""
RESULTS_RANKED = 100
SMALL = {
    "dense": {"documents": 5000},
    "sparse": {"documents": 10_000, "queries": 200, "zero_credit_speedup": 0},
}
"""Data on which a grading's own processes take a few seconds, and its index is a few megabytes."""


def _own_seconds(folder: Path) -> float:
    """Return the time of a result's build and of every call, the references' too."""
    builds = [row for row in tables.read_rows(folder / "builds.parquet") if row["role"] == "candidate"]
    return float(sum(row["seconds"] for row in (*builds, *tables.read_rows(folder / "calls.parquet"))))


def _seconds_outside(folder: Path, work: Callable[[], object]) -> float:
    started = time.monotonic()
    work()
    return time.monotonic() - started - _own_seconds(folder)


def _leaderboard_seconds(bench: Workbench, folder: Path) -> float:
    """Return the time of the `leaderboard` target on copies of one result."""
    for number in range(1, RESULTS_RANKED):
        copy = shutil.copytree(folder, folder.with_name(f"copy-{number}"), symlinks=True)
        details = json.loads((copy / published.DETAILS).read_bytes())
        details["digests"]["result"] = f"{number:x}"  # which seeds its resampling
        (copy / published.DETAILS).write_text(json.dumps(details))
    command = bench.command("leaderboard", folder.parents[2])
    return statistics.median(
        timeit.repeat(lambda: _quietly(command, bench.scratch), number=1, repeat=REPEATS)
    )


def _quietly(command: list[str], folder: Path) -> None:
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


def _costs(bench: Workbench, task: str, submission: str, options: dict[str, int]) -> dict[str, Any]:
    """Each grading has a new results folder. The data is verified, and the baseline is built."""
    settings = {"cache": str(bench.cache), "seed": bench.seed, task: options}

    def median(grade: Callable[[Path], object]) -> float:
        seconds = []
        for _ in range(1 if own_seconds > LONG_SECONDS else REPEATS):
            results = bench.new_results()
            seconds.append(
                _seconds_outside(results / task / "demo" / submission, lambda into=results: grade(into))
            )
            shutil.rmtree(results)
        return statistics.median(seconds)

    def by_command(results: Path) -> None:
        words = [f"{key}={value}" for key, value in (settings | {"results": results}).items()]
        _quietly([SEARCHGRADE, "grade", task, submission, "--config", *words], bench.scratch)

    first = searchgrade.grade(task, submission, results=bench.new_results(), **settings)
    own_seconds = _own_seconds(first.folder)
    print(f"{task}: reward {first.reward}, {first.metrics}", file=sys.stderr)
    return {
        "task": task,
        "documents": f"{first.details['dataset']['documents']:,}",
        "rounds": first.details["rounds_timed"],
        "grade(), s": median(
            lambda results: searchgrade.grade(task, submission, results=results, **settings)
        ),
        "searchgrade grade, s": median(by_command),
        "Snakemake, s": median(
            lambda results: _quietly(
                bench.command(f"reward_{task}", results, submission=submission, **{task: options}),
                bench.scratch,
            )
        ),
        f"leaderboard of {RESULTS_RANKED}, s": _leaderboard_seconds(bench, first.folder),
    }


def cost(bench: Workbench) -> None:
    """Five rounds of `tuned` on small data and on each demo, through each interface."""
    cases = [(task, SMALL[task]) for task in bench.tasks if task in SMALL] + [
        (task, {}) for task in bench.tasks
    ]
    rows = [_costs(bench, task, "tuned", options) for task, options in cases]
    print_table("Outside the submissions' processes, medians", rows)


def install(bench: Workbench) -> None:
    """The size of what `make demo` installs, in a new environment."""
    venv, project = bench.scratch / "venv", Path(__file__).parents[1]
    _quietly([sys.executable, "-m", "venv", str(venv)], project)
    _quietly(
        [str(venv / "bin/pip"), "install", "--constraint", "requirements.lock", "--editable", "."], project
    )
    size_bytes = sum(512 * path.lstat().st_blocks for path in venv.rglob("*"))
    print_table("The environment of `make demo`", [{"MB": size_bytes / 1e6}])
