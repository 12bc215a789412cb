"""The step `score`: apply the gates and the formula, and put together the files of the result."""

import dataclasses
import functools
import itertools
import json
import shutil
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from searchgrade.data.users_ids import UsersIds
from searchgrade.errors import Reason, Rejection
from searchgrade.formats import tables
from searchgrade.harness.build import TABLE as BUILDS
from searchgrade.harness.call_log import CallLog
from searchgrade.harness.metrics import by_round, longest_seconds
from searchgrade.harness.scoring import CANDIDATE, Measured
from searchgrade.results import published
from searchgrade.results.feedback import feedback_of
from searchgrade.results.progress import progress_of
from searchgrade.steps import baseline, build, freeze, judge, metrics, rounds, verify
from searchgrade.steps.spec import GradingSpec
from searchgrade.steps.step import Job, Step
from searchgrade.store.digests import digest_of
from searchgrade.store.files import empty_folder
from searchgrade.terminal import log_tail

OUTCOME = "outcome.json"
"""The later details.json. Under its own name, a search for results would find it twice."""
_SHOWN_FAILURES = 20
_SHOWN_LINES = {"stdout": 4, "stderr": 12}
_version = functools.cache(version)


def _key(grading: GradingSpec) -> object:
    place = grading.place
    return (
        dataclasses.asdict(grading.options),
        grading.all_code,
        place.folder.parts[-2:],
        place.sources,
        place.sources_from_results,
    )


def _score(job: Job) -> None:
    folder, logs = (
        empty_folder(job.folder),
        [CallLog.load(job.inputs["build"] / BUILDS), *rounds.logs_in(job.inputs["rounds"])],
    )
    details, rename = _details(job, logs), UsersIds(job.prepared.dataset).restore
    builds = [job.inputs[name] / BUILDS for name in ("build", "baseline") if name in job.inputs]
    tables.concatenate(folder / BUILDS, tables.BUILDS, builds)
    tables.concatenate(folder / rounds.TABLE, tables.CALLS, [job.inputs["rounds"] / rounds.TABLE], rename)
    tables.concatenate(
        folder / metrics.TABLE, tables.METRICS, [job.inputs["metrics"] / metrics.TABLE], rename
    )
    tables.write_rankings(folder / "rankings.parquet", _rankings(logs, rename))
    for log in logs:
        shutil.copytree(log.folder / published.LOGS, folder / published.LOGS, dirs_exist_ok=True)
    details["failed_calls"] = _failed_calls(folder)
    details["progress"] = progress_of(details)
    (folder / published.FEEDBACK).write_text(f"{feedback_of(details)}\n", encoding="utf-8")
    (folder / OUTCOME).write_bytes(as_json(details))


def as_json(value: Any) -> bytes:
    return (json.dumps(value, indent=2, default=str, allow_nan=False) + "\n").encode()


def _rankings(logs: Sequence[CallLog], rename: Any) -> Iterator[pa.Table]:
    """Yield a table for each stretch of rounds that agree, so that the file holds their ids once."""
    in_order = sorted(item for log in logs for item in log.rankings.items())
    for rankings, rounds_alike in itertools.groupby(in_order, key=lambda item: item[1]):
        table = rename(rankings.table)
        columns = [pc.dictionary_encode(one) if one.type == pa.string() else one for one in table.columns]
        first = pa.repeat(pa.scalar(0, pa.int32()), len(table))
        yield pa.concat_tables(
            pa.table(
                [
                    pa.DictionaryArray.from_arrays(first, [role]),
                    pa.repeat(pa.scalar(number, pa.int32()), len(table)),
                    *columns,
                ],
                tables.RANKINGS.names,
            )
            for (role, number), _ in rounds_alike
        )


def _integrity(job: Job) -> tuple[dict[str, str], Rejection | None]:
    verdicts = tables.read_rows(job.inputs["judge"] / judge.TABLE) if "judge" in job.inputs else []
    if not verdicts:
        return {"verdict": "not judged"}, None
    passed, reason, name = verdicts[0].values()
    rejection = None if passed else Rejection(Reason.INTEGRITY, f"Rejected by {name}: {reason}")
    return {"verdict": "pass" if passed else "fail", "reason": reason, "judge": name}, rejection


def _details(job: Job, logs: Sequence[CallLog]) -> dict[str, Any]:
    grading, dataset, (built, *timed) = job.grading, job.prepared.dataset, logs
    options, place, headers = grading.options, grading.place, [log.header for log in logs]
    calls = [call for log in timed for call in log.calls]
    table = tables.open_table(job.inputs["metrics"] / metrics.TABLE).read()
    means = table.filter(pc.is_null(table["query_id"])).to_pylist()
    score, longest = (
        grading.task.score(Measured(by_round(some), means, dataset.queries), options)
        for some in (calls, [call | {"seconds": longest_seconds(call)} for call in calls])
    )
    loss = score.main_loss()

    integrity, dishonest = _integrity(job)
    failed_gates = [Rejection(gate.reason, gate.message) for gate in score.gates if not gate.passed]
    rejection = next(filter(None, [dishonest, *(log.rejection for log in logs), *failed_gates]), None)
    settings, unenforced = grading.settings, grading.settings.unenforced
    reduced = {name: value for header in headers for name, value in header["reduced_by_host"].items()}
    cached = [header["corpus_cached_bytes"] for header in headers if "corpus_cached_bytes" in header]
    return {
        "format_version": tables.FORMAT_VERSION,
        "task": grading.task.name,
        "submission": grading.submission.name,
        "status": "unenforced" if unenforced else "rejected" if rejection else "scored",
        "reward": None if unenforced else 0.0 if rejection else score.reward,
        "reason": rejection and rejection.reason,
        "message": rejection.message if rejection else loss.sentence if loss else "All gates hold.",
        "failed_in": _failed_in(built, timed),
        "loss": loss and dataclasses.asdict(loss),
        "progress": None,
        "notes": score.notes,
        "metrics": score.metrics | _costs(built.calls, calls),
        "bounds": {
            name: "at least" if longest.metrics[name] > value else "at most"
            for name, value in score.metrics.items()
            if longest.metrics[name] != value
        },
        "gates": [
            {key: getattr(gate, key) for key in ("name", "value", "comparison", "bound", "margin", "passed")}
            for gate in score.gates
        ],
        "integrity": integrity,
        "dataset": {"name": place.folder.parent.name}
        | {key: getattr(dataset, key) for key in ("origin", "split", "documents", "queries", "notes")}
        | {"has_hidden_queries": dataset.has_hidden_queries}
        | ({"instance_of": grading.dataset_name, "seed": settings.seed} if settings.instances else {}),
        "quick": settings.quick,
        "slots": grading.slots,
        "rounds_timed": len(timed),
        **{
            key: [note for header in headers for note in header.get(key, ())]
            for key in ("disturbances", "retimed")
        },
        "settings": dataclasses.asdict(options),
        "changed_settings": grading.task.changes(options, grading.settings.dataset) | reduced,
        "reduced_by_host": reduced,
        "limits": {
            "build": built.header.get("limits"),
            "run": timed[0].header.get("limits") if timed else None,
        },
        "corpus_cached_bytes": cached or None,
        "host": headers[-1]["host"] | {"python": grading.interpreter.version},
        "sources": place.sources,
        "sources_from_results": place.sources_from_results,
        "digests": {
            "secret": grading.request.secret_digest,
            "data": dataset.digest,
            "public_data": dataset.public_digest,
            "submission": grading.submission_digest,
            "settings": digest_of(dataclasses.asdict(options) | reduced, grading.slots),
            "python": grading.interpreter.digest,
            "grader": digest_of(grading.all_code, grading.references_digest),
            "result": job.keys["score"],
        },
        "searchgrade": _version("searchgrade"),
        "finished": datetime.now(UTC).isoformat(timespec="seconds"),
    }


def _failed_in(built: CallLog, timed: Sequence[CallLog]) -> str | None:
    """Return `build` for a fault before any query was seen, and `run` for a later one or no valid answer."""
    if built.rejection:
        return "build"
    has_answered = any(
        call["role"] == CANDIDATE and not call["reason"] for log in timed for call in log.calls
    )
    return "run" if timed[-1].rejection or not has_answered else None


def _costs(builds: list[dict[str, Any]], calls: list[dict[str, Any]]) -> dict[str, float]:
    costs = {}
    for row in builds:
        costs = {"build_seconds": row["seconds"], "index_bytes": row["index_bytes"]}
    costs["peak_memory_bytes"] = max(
        (c["peak_memory_bytes"] for c in calls if c["role"] == CANDIDATE), default=None
    )
    return {name: value for name, value in costs.items() if value is not None}


def _failed_calls(result: Path) -> list[dict[str, Any]]:
    calls = [call for name in (BUILDS, rounds.TABLE) for call in tables.read_rows(result / name)]
    return [
        {key: call[key] for key in ("name", "query_id", "reason", "message")}
        | {
            name: log_tail(result / published.LOGS / f"{call['name']}.{name}", lines)
            for name, lines in _SHOWN_LINES.items()
        }
        for call in [call for call in calls if call["reason"]][:_SHOWN_FAILURES]
    ]


STEP = Step(
    name="score",
    needs=(verify.STEP, freeze.STEP, build.STEP, baseline.STEP, rounds.STEP, metrics.STEP, judge.STEP),
    files=(OUTCOME, published.FEEDBACK, *published.TABLES),
    key=_key,
    run=_score,
)
