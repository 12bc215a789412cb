"""The last step: score the tables, and publish the result. It appears all at once."""

import dataclasses
import json
import os
import shutil
from collections import defaultdict
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pyarrow.compute as pc

from searchgrade import bundle, tables
from searchgrade.datasets.users_ids import UsersIds
from searchgrade.datasets.verified import Dataset
from searchgrade.digests import digest_of
from searchgrade.errors import GradingError, Reason, Rejection
from searchgrade.files import empty_folder, write_atomically
from searchgrade.pipeline import history, published
from searchgrade.pipeline.grading import Grading
from searchgrade.pipeline.metrics import ranking_files
from searchgrade.pipeline.steps import candidate_of
from searchgrade.tasks import CANDIDATE
from searchgrade.tasks.record import rejection_in
from searchgrade.tasks.scoring import Measured, Score
from searchgrade.text import log_tail

_SHOWN_FAILURES = 20
_NOTES = ("disturbances", "retimed")


def finalize_reward(grading: Grading) -> None:
    history.retire(grading.folder)
    details, steps = _details(grading), grading.steps_folder
    for outdated in {path for path in steps.iterdir() if path.is_dir()} - {*grading.own_steps}:
        shutil.rmtree(outdated)
    write_atomically(steps / "replay.json", _as_json(_for_replay(grading)))

    draft = empty_folder(steps / "result.partial")
    builds = [grading.table("build"), *([grading.table("baseline")] if grading.task.baseline else [])]
    rename = UsersIds(Dataset.load(grading.step("data"))).restore
    tables.concatenate(draft / "builds.parquet", tables.BUILDS, builds)
    tables.concatenate(draft / "calls.parquet", tables.CALLS, grading.measurements, rename)
    tables.concatenate(draft / "rankings.parquet", tables.RANKINGS, ranking_files(grading), rename)
    tables.concatenate(draft / "metrics.parquet", tables.METRICS, [grading.table("metrics")], rename)
    for table in (grading.table("build"), *grading.measurements):
        shutil.copytree(table.parent / published.LOGS, draft / published.LOGS, dirs_exist_ok=True)
    details["failed_calls"] = _failed_calls(draft)
    (draft / published.STEPS).symlink_to(os.path.relpath(steps, grading.folder))
    files = {published.DETAILS: _as_json(details), **published.reward_files(details["reward"])}
    for name, content in files.items():
        (draft / name).write_bytes(content)
    draft.rename(grading.folder)


def _as_json(value: Any) -> bytes:
    return (json.dumps(value, indent=2, default=str, allow_nan=False) + "\n").encode()


def _for_replay(grading: Grading) -> dict[str, Any]:
    candidate, steps = candidate_of(grading), grading.steps_folder
    return {
        "settings": dataclasses.asdict(grading.settings),
        "dataset": dataclasses.asdict(Dataset.load(grading.step("data"))),
        "python": grading.interpreter.executable,
        "app": candidate.app.relative_to(steps),
        "index": candidate.index and candidate.index.relative_to(steps),
        "model": candidate.model,
    }


def _integrity(grading: Grading) -> tuple[dict[str, str], Rejection | None]:
    verdicts = tables.read_rows(grading.table("judge")) if grading.is_judged else []
    if not verdicts:
        return {"verdict": "not judged"}, None
    passed, reason, judge = verdicts[0].values()
    rejection = None if passed else Rejection(Reason.INTEGRITY, f"Rejected by {judge}: {reason}")
    return {"verdict": "pass" if passed else "fail", "reason": reason, "judge": judge}, rejection


def _details(grading: Grading) -> dict[str, Any]:
    options, dataset = grading.request.options, Dataset.load(grading.step("data"))
    sources = [grading.table("build"), *grading.measurements]
    headers, (builds, *rounds) = (
        [tables.read_header(path) for path in sources],
        map(tables.read_rows, sources),
    )
    if any(header["data"] != dataset.digest for header in headers):
        raise GradingError("The data changed during the grading, so there is no measurement. Run it again.")
    calls = [call for rows in rounds for call in rows]
    metrics = tables.open_table(grading.table("metrics")).read()
    means = metrics.filter(pc.is_null(metrics["query_id"])).to_pylist()
    by_round = defaultdict(list)
    for call in calls:
        by_round[call["round"]].append(call)
    score: Score = grading.task.module("score").score(Measured(by_round, means, dataset.queries), options)

    integrity, dishonest = _integrity(grading)
    failed_gates = [Rejection(gate.reason, gate.message) for gate in score.gates if not gate.passed]
    rejection = next(filter(None, [dishonest, *map(rejection_in, headers), *failed_gates]), None)
    unenforced = grading.settings.unenforced
    reduced = {name: value for header in headers for name, value in header["reduced_by_host"].items()}
    return {
        "format_version": tables.FORMAT_VERSION,
        "task": grading.task.name,
        "submission": grading.submission.name,
        "status": "unenforced" if unenforced else "rejected" if rejection else "scored",
        "reward": None if unenforced else 0.0 if rejection else score.reward,
        "reason": rejection and rejection.reason,
        "message": rejection.message if rejection else "All gates hold.",
        "metrics": score.metrics | _costs(builds, calls),
        "gates": [
            {key: getattr(gate, key) for key in ("name", "value", "comparison", "bound", "margin", "passed")}
            for gate in score.gates
        ],
        "integrity": integrity,
        "dataset": {"name": grading.folder.parent.name}
        | {key: getattr(dataset, key) for key in ("origin", "split", "documents", "queries", "notes")},
        **{key: [note for header in headers for note in header.get(key, ())] for key in _NOTES},
        "settings": dataclasses.asdict(options),
        "changed_settings": grading.settings.changes(grading.task.name) | reduced,
        "limits": {"build": headers[0].get("limits"), "run": headers[-1].get("limits")},
        "corpus_cached_bytes": [header.get("corpus_cached_bytes") for header in headers]
        if grading.task.serves
        else None,
        "host": headers[-1]["host"] | {"python": grading.interpreter.version},
        "sources": grading.sources,
        "sources_from_results": grading.sources_from_results,
        "digests": {
            "secret": grading.request.secret_digest,
            "data": dataset.digest,
            "submission": grading.submission_digest,
            "settings": digest_of(dataclasses.asdict(options) | reduced),
            "python": grading.interpreter.digest,
            "grader": digest_of(bundle.all_code(), grading.references_digest),
            "result": grading.keys["reward"],
        },
        "searchgrade": version("searchgrade"),
        "finished": datetime.now(UTC).isoformat(timespec="seconds"),
    }


def _costs(builds: list[dict[str, Any]], calls: list[dict[str, Any]]) -> dict[str, float]:
    costs = {}
    for build in builds:
        costs = {"build_seconds": build["seconds"], "index_bytes": build["index_bytes"]}
    costs["peak_memory_bytes"] = max(
        (c["peak_memory_bytes"] for c in calls if c["role"] == CANDIDATE), default=None
    )
    return {name: value for name, value in costs.items() if value is not None}


def _failed_calls(result: Path) -> list[dict[str, Any]]:
    calls = [call for name in ("builds", "calls") for call in tables.read_rows(result / f"{name}.parquet")]
    return [
        {key: call[key] for key in ("name", "query_id", "reason", "message")}
        | {"stderr": log_tail(result / published.LOGS / f"{call['name']}.stderr")}
        for call in [call for call in calls if call["reason"]][:_SHOWN_FAILURES]
    ]
