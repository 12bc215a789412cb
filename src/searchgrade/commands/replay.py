"""`searchgrade replay`: one call again, with the frozen submission and index. The result stays as it is."""

import json
from pathlib import Path

from searchgrade.data.manifest import Manifest
from searchgrade.data.request import Request
from searchgrade.errors import GradingError, Rejection, printable
from searchgrade.harness.build import build_once
from searchgrade.harness.call_log import CallLog
from searchgrade.harness.prepared_task import Contestant, PreparedTask
from searchgrade.harness.scoring import CANDIDATE
from searchgrade.results.published import REPLAY, STEPS
from searchgrade.results.stored import StoredResult
from searchgrade.sandbox.interpreter import describe
from searchgrade.sandbox.temporary_folders import scratch_folder
from searchgrade.sandbox.turns import timing_lock
from searchgrade.tasks import load_settings


def main(result: Path, call: str) -> int:
    loaded, steps = StoredResult.load(result), result.absolute() / STEPS
    rows = {row["name"]: row for row in (*loaded.builds, *loaded.calls) if row["role"] == CANDIDATE}
    if call not in rows:
        raise GradingError(
            f"{result} has no call {call!r} of the submission. Its first: {', '.join([*rows][:3])}."
        )
    saved = json.loads((steps / REPLAY).read_bytes()) if (steps / REPLAY).exists() else {}
    if "config" not in saved:
        raise GradingError(f"{result} is not a current result, and its index is gone. Grade it again.")
    task, dataset = loaded.task, Manifest(**saved["dataset"])
    if changed := dataset.changed_file():
        raise GradingError(f"{changed} has changed since this result was made. Grade it again.")
    request = Request(task.name, *load_settings(saved["config"], task.name), data_code="", grader="")
    prepared = PreparedTask(task, request, dataset, describe(saved["python"]))
    app, index = (steps.resolve() / folder for folder in saved["folders"])
    candidate = Contestant(CANDIDATE, app, index, saved["bundled_name"])
    with scratch_folder() as folder, timing_lock(prepared.slots):
        record, outcome = CallLog.begin(folder / "call"), None
        try:
            if call == "build":
                build_once(prepared, candidate, record)
            else:
                task.protocol.replay(prepared, candidate, record, rows[call]["round"], rows[call]["query_id"])
        except Rejection as fault:
            outcome = fault.message
        for row in record.calls[-1:]:
            print(f"$ {row['command']}")
            for log in sorted((record.folder / "logs").glob(f"{row['name']}.*")):
                print(f"--- {log.suffix[1:]}\n{printable(log.read_bytes().decode(errors='replace'))}")
            outcome = outcome or row.get("message")
            print(f"It took {row['seconds']:.4f} s.")
    print(printable(outcome or "It succeeded."))
    return int(outcome is not None)
