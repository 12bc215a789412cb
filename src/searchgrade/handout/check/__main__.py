"""Builds a submission, runs it on the public split, validates its output, and prints quality and time."""

import json
import math
import os
import resource
import shutil
import signal
import statistics
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from searchgrade.errors import Reason, Rejection
from searchgrade.handout.check import stand_ins
from searchgrade.handout.check.rehearsal import Rehearsal, end_leftovers
from searchgrade.harness.output import Contract, OutputCopy, Ranking, Ties, check_documents, parse
from searchgrade.store import trees
from searchgrade.submissions import rules

Plan = dict[str, Any]
"""The content of plan.json."""

_PATIENCE_SECONDS = 30
"""A call may be this late before it is stopped, so that a slow start can still be checked."""
_ALL_CPUS = sorted(os.sched_getaffinity(0)) if sys.platform == "linux" else [0]


def _call(plan: Plan, rehearsal: Rehearsal, command: Sequence[str], stage: str) -> float:
    cpus, limit_seconds = _ALL_CPUS[-plan[stage]["cpus"] :], plan[stage]["timeout_seconds"]
    if sys.platform == "linux":
        os.sched_setaffinity(0, cpus)
    patience_seconds = (limit_seconds + _PATIENCE_SECONDS) * plan[stage]["cpus"] / len(cpus)
    return rehearsal.call(command, patience_seconds, len(cpus), plan["thread_counts"])


def _build(plan: Plan, rehearsal: Rehearsal, app: Path, index: Path) -> None:
    index.mkdir()
    if not os.path.lexists(app / "build.sh"):
        return
    seconds = _call(plan, rehearsal, plan["build"]["command"], "build")
    if end_leftovers() and plan["python_only"]:
        raise Rejection(Reason.SINGLE_PROCESS, "build.sh left a process running.")
    size = sum(entry.size for entry in rules.index_entries(index, plan["index_bytes"]))
    if plan["python_only"]:
        rules.require_source_only(index)
    print(f"build: {seconds:.2f} s, of {plan['build']['timeout_seconds']:g} s")
    print(f"index: {size:,} bytes, of {plan['index_bytes']:,}")


def _ask(plan: Plan, rehearsal: Rehearsal, command: Sequence[str], folder: Path) -> tuple[bytes, float]:
    """Make one call of run.sh, and return its output and its time."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    seconds = _call(plan, rehearsal, command, "run")
    (output := OutputCopy(folder, plan["output_bytes"], alone=plan["is_service"])).take()
    if not plan["is_service"]:
        time.sleep(plan["leftover_grace_seconds"])
        if end_leftovers():
            raise Rejection(Reason.LEFTOVER_PROCESS, "run.sh left a process running.")
    return output.content(), seconds


def _run(plan: Plan, rehearsal: Rehearsal, output: Path, documents: Path) -> list[Ranking]:
    contract = Contract(**plan["contract"] | {"ties": Ties[plan["contract"]["ties"]]})
    rankings, times = list[Ranking](), []
    for call in plan["calls"]:
        content, seconds = _ask(plan, rehearsal, call["command"], output)
        rankings += parse(content, call["query_ids"], contract, stand_ins.loads)
        times.append(seconds)
        if plan["must_repeat"] and _ask(plan, rehearsal, call["command"], output)[0] != content:
            raise Rejection(Reason.NONDETERMINISTIC, "The outputs of two fresh runs differ.")
    wanted = {doc for ranking in rankings for doc in ranking.doc_ids}
    rows = {doc: row for row, doc in enumerate(json.loads(documents.read_bytes())) if doc in wanted}
    for ranking in rankings:
        check_documents(ranking, rows, contract, plan["excluded"][ranking.query_id])
    _print_times(times, len(rankings), plan["run"]["timeout_seconds"])
    return rankings


def _print_times(times: Sequence[float], queries: int, limit_seconds: float) -> None:
    if len(times) == 1:
        print(f"time: {times[0]:.3f} s for {queries:,} queries")
    else:
        p95 = sorted(times)[math.ceil(len(times) * 95 / 100) - 1]
        figures = {"P95": p95, "median": statistics.median(times), "first call": times[0]}
        print("time:", ", ".join(f"{name} {1000 * seconds:.1f} ms" for name, seconds in figures.items()))
    if late := sum(seconds > limit_seconds for seconds in times):
        print(f"TOO SLOW: {late} of {len(times)} calls took over {limit_seconds:g} s, and would fail.")


def _print_quality(plan: Plan, rankings: Sequence[Ranking]) -> None:
    for name, measure in plan["measures"].items():
        values = [stand_ins.measure(measure, plan["labels"][one.query_id], one.doc_ids) for one in rankings]
        if None not in values:
            mean, least = math.fsum(filter(None, values)) / len(values), plan["least_quality"].get(name)
            verdict = (
                ""
                if least is None
                else f", {'BELOW' if mean < least - 1e-12 else 'passes'} the gate of {least:g}"
            )
            print(f"{name}: {mean:.4f}{verdict}")


def _check(folder: Path, given: Path, scratch: Path) -> None:
    plan = json.loads((folder / ".check" / "plan.json").read_bytes())
    app, index, output = scratch / "app", scratch / "index", scratch / "output"
    trees.copy(given, rules.submission_entries(given), app)
    rules.require_valid(app, plan["build_is_optional"], plan["python_only"])
    places = {inside: scratch / name for inside, name in plan["in_scratch"].items()}
    places |= {inside: folder / name for inside, name in plan["in_handout"].items()}
    rehearsal = Rehearsal(places, plan["environment"], scratch)
    try:
        _build(plan, rehearsal, app, index)
        _print_quality(plan, _run(plan, rehearsal, output, folder / ".check" / "documents.json"))
    finally:
        end_leftovers()
    if sys.platform == "linux":
        largest = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10
        print(
            f"memory: {largest:,} MiB in the largest process of the build or a call. That includes mapped "
            "files, which the kernel takes back before it would kill for memory."
        )


def main(folder: str, app: str) -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with tempfile.TemporaryDirectory(prefix="check-") as scratch:
            _check(Path(folder).absolute(), Path(app), Path(scratch))
    except (Rejection, OSError) as fault:
        print(f"INVALID: {getattr(fault, 'message', fault)}")
        return 1
    except KeyboardInterrupt:
        return 130
    print(
        "VALID. Not checked here: the limits on memory and threads, read-only folders, the rules of method."
    )
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
