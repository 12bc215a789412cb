"""The last step: score the tables, and publish the result. The reward files are written last."""

import dataclasses
import json
import shutil
from collections import defaultdict
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

import pyarrow.compute as pc

from searchgrade import bundle, tables
from searchgrade.datasets.verified import Dataset
from searchgrade.digests import digest_of
from searchgrade.errors import GradingError, Reason, Rejection
from searchgrade.files import write_atomically
from searchgrade.pipeline import published
from searchgrade.pipeline.disturbance import disturbances
from searchgrade.pipeline.grading import STEPS, Grading
from searchgrade.pipeline.metrics import ranking_files
from searchgrade.pipeline.steps import candidate_of
from searchgrade.tasks import CANDIDATE
from searchgrade.tasks.record import rejection_in
from searchgrade.tasks.scoring import Measured, Score
from searchgrade.text import log_tail

_SHOWN_FAILURES = 20


def finalize_reward(grading: Grading) -> None:
    folder = grading.folder
    published.retract(folder)
    details = _details(grading)
    builds = [grading.table("build"), *([grading.table("baseline")] if grading.task.baseline else [])]
    tables.concatenate(folder / "builds.parquet", tables.BUILDS, builds)
    tables.concatenate(folder / "calls.parquet", tables.CALLS, grading.measurements)
    tables.concatenate(folder / "rankings.parquet", tables.RANKINGS, ranking_files(grading))
    tables.concatenate(folder / "metrics.parquet", tables.METRICS, [grading.table("metrics")])
    for table in (grading.table("build"), *grading.measurements):
        shutil.copytree(table.parent / published.LOGS, folder / published.LOGS, dirs_exist_ok=True)
    for outdated in {path for path in (folder / STEPS).iterdir() if path.is_dir()} - {*grading.own_steps}:
        shutil.rmtree(outdated)
    for partial in folder.glob(".*.partial"):
        partial.unlink()
    write_atomically(folder / STEPS / "replay.json", _as_json(_for_replay(grading)))
    for name, content in {
        published.DETAILS: _as_json(details),
        **published.reward_files(details["reward"]),
    }.items():
        write_atomically(folder / name, content)


def _as_json(value: Any) -> bytes:
    return (json.dumps(value, indent=2, default=str, allow_nan=False) + "\n").encode()


def _for_replay(grading: Grading) -> dict[str, Any]:
    """This holds the seed, so it stays out of details.json."""
    candidate, steps = candidate_of(grading), grading.folder / STEPS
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
        raise GradingError(f"{grading.folder} was measured on an earlier state of the data. Delete it.")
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
        "failed_calls": _failed_calls(grading, [*builds, *calls]),
        "disturbances": disturbances(builds, rounds, headers, getattr(options, "page_cache", None) == "drop"),
        "settings": dataclasses.asdict(options),
        "changed_settings": grading.settings.changes(grading.task.name),
        "limits": {"build": headers[0].get("limits"), "run": headers[-1].get("limits")},
        "corpus_cached_bytes": [header.get("corpus_cached_bytes") for header in headers]
        if grading.task.serves
        else None,
        "host": headers[-1]["host"] | {"python": grading.interpreter.version},
        "sources": grading.sources,
        "digests": {
            "data": dataset.digest,
            "submission": grading.submission_digest,
            "settings": digest_of(dataclasses.asdict(options)),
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


def _failed_calls(grading: Grading, calls: list[dict[str, Any]]) -> list[dict[str, Any]]:
    logs = [table.parent / published.LOGS for table in (grading.table("build"), *grading.measurements)]
    return [
        {key: call[key] for key in ("name", "query_id", "reason", "message")}
        | {"stderr": "".join(log_tail(folder / f"{call['name']}.stderr") for folder in logs)}
        for call in [call for call in calls if call["reason"]][:_SHOWN_FAILURES]
    ]
