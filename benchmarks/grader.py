"""What the grader costs, how true its clock is, and how well its rewards repeat."""

import hashlib
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.grading import SEARCHGRADE, Workbench, print_table
from searchgrade.harness.output import OutputCopy
from searchgrade.sandbox import pagecache
from searchgrade.sandbox.interpreter import describe
from searchgrade.sandbox.session import open_sandbox
from searchgrade.sandbox.spec import Policy, Spec
from searchgrade.sandbox.turns import timing_lock
from searchgrade.store.digests import file_digest
from searchgrade.tasks import task_named

REPEATS = 10


def _seconds(work: Callable[[], object]) -> float:
    started = time.monotonic()
    work()
    return time.monotonic() - started


def clock(bench: Workbench) -> None:
    """Scripts timed in the sandbox as a dense call is, and spawned directly, in turns."""
    app, rows = bench.scratch / "clock", []
    app.mkdir(mode=0o755)
    spec = Spec(Policy(describe()), 512 << 20, 1, 64, 1 << 20, {"/app": app}, {"/task/output": 1 << 20})
    with timing_lock(), open_sandbox(spec) as sandbox:
        output = OutputCopy(sandbox.folder("/task/output"), 1 << 20, alone=True)
        sandbox.call(["touch", f"/task/output/{OutputCopy.NAME}"], 10)
        for sleep_ms, calls in ((0, 300), (10, 100), (35, 100), (100, 50)):
            script = app / f"{sleep_ms}.sh"
            script.write_text("#!/bin/sh\n" + (f"exec sleep {sleep_ms / 1000}\n" if sleep_ms else ""))
            script.chmod(0o755)
            inside, direct = [], []
            for _ in range(calls):
                call = sandbox.call(
                    [f"/app/{script.name}"],
                    10,
                    inbox=("query", {"file": b"0"}),
                    at_exit=output.take,
                    time_at_exit=True,
                )
                inside.append(1000 * call.seconds)
                direct.append(
                    1000
                    * _seconds(
                        lambda path=script: os.waitpid(os.posix_spawn(path, [path], {"PATH": os.defpath}), 0)
                    )
                )
            ours, theirs = statistics.median(inside), statistics.median(direct)
            rows.append(
                {
                    "sleep, ms": sleep_ms,
                    "in the sandbox, ms": ours,
                    "direct, ms": theirs,
                    "added, ms": ours - theirs,
                }
            )
    print_table("The clock, medians", rows)


def hashing(bench: Workbench) -> None:
    """A file's digest, against SHA-256 alone and reading alone."""
    block, path = os.urandom(1 << 20), bench.scratch / "large"
    with path.open("wb") as file:
        file.writelines([block] * 2048)

    def cold(work: Callable[[], object]) -> float:
        pagecache.drop(path)
        return _seconds(work)

    digest = hashlib.sha256()
    seconds = {
        "SHA-256 in memory": _seconds(lambda: [digest.update(block) for _ in range(2048)]),
        "reading from disk": cold(
            lambda: subprocess.run(["cat", path], stdout=subprocess.DEVNULL, check=True)
        ),
        "searchgrade, from disk": cold(lambda: file_digest(path)),
        "searchgrade, unchanged": _seconds(lambda: file_digest(path)),
    }
    path.unlink()
    print_table("Hashing 2 GiB", [{"what": name, "s": value} for name, value in seconds.items()])


def scaling(bench: Workbench) -> None:
    """The grader's cost at the demo's size, ten times its rows, and ten times its queries."""
    for task, documents, queries in (("dense", 200_000, 20), ("sparse", 200_000, 1000)):
        sizes = ((documents, queries), (10 * documents, queries), (documents, 10 * queries))
        rows = [bench.grade(task, documents=rows, queries=count, rounds=1).costs for rows, count in sizes]
        print_table(f"The grader's cost at ten times the input: {task}, one round", rows)


def repeatability(bench: Workbench) -> None:
    """Ten gradings of `tuned` on each demo, each with a new build."""
    for task in bench.tasks:
        graded = [bench.grade(task, **({"rounds": 1} if task == "alignment" else {})) for _ in range(REPEATS)]
        figures = {name: [one.metrics[name] for one in graded] for name in task_named(task).headline}
        rows = [
            {
                "figure": name,
                "least": min(values),
                "median": statistics.median(values),
                "most": max(values),
                "deviation": statistics.stdev(values),
            }
            for name, values in ({"reward": [one.details["reward"] for one in graded]} | figures).items()
        ]
        print_table(f"Ten gradings: {task}", rows)


def interfaces(bench: Workbench) -> None:
    """Each command and import that the other benchmarks do not time."""
    rows = []

    def add(name: str, command: list[str]) -> None:
        rows.append(
            {
                "command": name,
                "s": _seconds(
                    lambda: subprocess.run(command, cwd=bench.scratch, capture_output=True, check=True)
                ),
            }
        )

    for module in (
        "searchgrade",
        "searchgrade.steps.graph",
        "snakemake.api",
    ):
        add(f"import {module}", [sys.executable, "-c", f"import {module}"])
    add("doctor", [SEARCHGRADE, "doctor"])
    add("new", [SEARCHGRADE, "new", "dense", str(bench.scratch / "new")])
    for task, queries in (("dense", 20), ("sparse", 1000)):
        result: Path = bench.grade(task, queries=queries).folder
        for target in ("leaderboard", "calibrate"):
            add(
                f"{target}: {task}, {queries} queries",
                bench.command(target, result.parents[2], task=task, **{task: {"queries": queries}}),
            )
        add(f"export: {task}, {queries} queries", [SEARCHGRADE, "export", str(result)])
    print_table("Commands", rows)
