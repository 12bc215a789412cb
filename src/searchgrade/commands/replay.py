"""`searchgrade replay`: one call again, with the frozen submission and index. The result stays as it is."""

import json
from pathlib import Path

from searchgrade.datasets.request import Request
from searchgrade.datasets.verified import Dataset
from searchgrade.errors import GradingError, Rejection
from searchgrade.pipeline.published import STEPS
from searchgrade.report.result import Result
from searchgrade.sandbox.host import timing_lock
from searchgrade.sandbox.interpreter import describe
from searchgrade.sandbox.owned import scratch_folder
from searchgrade.settings import Settings
from searchgrade.tasks import CANDIDATE, task_named
from searchgrade.tasks.bench import Bench, Contestant
from searchgrade.tasks.build import build_once
from searchgrade.tasks.record import Record
from searchgrade.text import printable


def main(result: Path, call: str) -> int:
    loaded, steps = Result.load(result), result.absolute() / STEPS
    rows = {row["name"]: row for row in (*loaded.builds, *loaded.calls) if row["role"] == CANDIDATE}
    if call not in rows:
        raise GradingError(
            f"{result} has no call {call!r} of the submission. Its first: {', '.join([*rows][:3])}."
        )
    if not (steps / "replay.json").exists():
        raise GradingError(f"{result} is not a current result, and its index is gone. Grade it again.")
    steps = steps.resolve()
    saved, task = json.loads((steps / "replay.json").read_bytes()), task_named(loaded.details["task"])
    settings, dataset = Settings.load(saved["settings"]), Dataset(**saved["dataset"])
    if changed := dataset.changed_file():
        raise GradingError(f"{changed} has changed since this result was made. Grade it again.")
    bench = Bench(task, Request(task.name, settings), dataset, describe(saved["python"]))
    candidate = Contestant(CANDIDATE, steps / saved["app"], steps / saved["index"], saved["model"])
    with scratch_folder() as folder:
        record, outcome = Record(folder), None
        try:
            if call == "build":
                with timing_lock():
                    build_once(bench, candidate, record)
            else:
                task.module("protocol").replay(
                    bench, candidate, record, rows[call]["round"], rows[call]["query_id"]
                )
        except Rejection as fault:
            outcome = fault.message
        for row in record.calls[-1:]:
            print(f"$ {row['command']}")
            for log in sorted((folder / "logs").glob(f"{row['name']}.*")):
                print(f"--- {log.suffix[1:]}\n{printable(log.read_bytes().decode(errors='replace'))}")
            outcome = outcome or row.get("message")
            print(f"It took {row['seconds']:.4f} s.")
    print(printable(outcome or "It succeeded."))
    return int(outcome is not None)
