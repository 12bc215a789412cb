"""Whether a task is sound on a dataset: its baseline repeats, its gates can be met, its reward holds."""

import json
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from searchgrade.errors import GradingError
from searchgrade.formats import tables
from searchgrade.report import uncertainty
from searchgrade.report.steadiness import steadiness, time_sample
from searchgrade.results.published import CALIBRATED_SETTINGS, CALIBRATION, STEPS
from searchgrade.results.stored import StoredResult
from searchgrade.steps import graph, rounds
from searchgrade.steps.spec import GradingSpec
from searchgrade.steps.step import Job
from searchgrade.store.files import empty_folder, write_atomically
from searchgrade.terminal import logging_to, tell


def _steadiness(job: Job, result: StoredResult, scratch: Path) -> dict[str, Any] | None:
    """Return how the reward varies over more rounds of `tuned`, or None if that earns nothing here."""
    if not result.details["reward"]:
        return None
    tell(f"{job.grading.title}: timing more rounds")
    seconds = sum(call["seconds"] for call in result.calls) / len(result.rounds)
    logs = time_sample(job.prepared, *rounds.contestants(job), seconds, empty_folder(scratch))
    return None if logs[-1].rejection else steadiness(job.prepared, logs)


def _write_fitted_settings(grading: GradingSpec, metrics: dict[str, float]) -> Mapping[str, Any]:
    """Return what the task proposes for this data, after writing it as a file for --configfile."""
    task, file = grading.task, grading.place.folder.parent / CALIBRATED_SETTINGS
    file.unlink(missing_ok=True)
    if fitted := task.fitted_settings(metrics, grading.options):
        changed = json.loads(json.dumps(task.changes(grading.options, grading.settings.dataset), default=str))
        settings = {"dataset": grading.place.sources["dataset"], task.name: changed | dict(fitted)}
        write_atomically(file, yaml.safe_dump(settings).encode())
    return fitted


def calibrate(grading: GradingSpec, log: Path) -> None:
    """Write calibration.json beside the finished result of `tuned`."""
    job = graph.jobs_of(grading)[-1]
    prepared = job.prepared
    result = StoredResult.load(grading.place.folder)
    details, scratch = result.details, result.folder.parent / STEPS / "calibration"
    tell(f"{grading.title}: regenerating the baseline twice")
    with logging_to(log):
        first, second = (grading.task.calibration(prepared, empty_folder(scratch)) for _ in range(2))
        print(first, second, sep="\n")
        if differing := [name for name in first if first[name] != second[name]]:
            shutil.rmtree(scratch)
            raise GradingError(
                f"Two regenerations of the baseline disagree in: {', '.join(differing)}. So rewards on this "
                f"data and host would not repeat. {log} has both."
            )
        steady = _steadiness(job, result, scratch)
    shutil.rmtree(scratch)
    samples = uncertainty.resampled(result).rewards
    report: dict[str, Any] = {
        "format_version": tables.FORMAT_VERSION,
        "task": grading.task.name,
        "dataset": details["dataset"],
        "baseline": {"name": grading.task.baseline or "exact search", "regenerations": [first, second]},
        "regenerations_agree": first == second,
        "gates": details["gates"],
        "gates_can_be_passed": details["reason"] is None,
        "reward_of_tuned": details["reward"],
        "full_marks_reached": details["reward"] == 1,
        "noise": {
            "reward_by_round": uncertainty.rewards_by_round(result),
            "bootstrap_interval": uncertainty.interval(samples),
            "bootstrap_deviation": float(np.nanstd(samples)),
            "share_of_resamples_with_no_reward": float(np.mean(~(samples > 0))),
        },
        "steadiness": steady,
        "fitted_settings": _write_fitted_settings(grading, details["metrics"]),
        "digests": details["digests"],
    }
    write_atomically(result.folder.parent / CALIBRATION, json.dumps(report, indent=2).encode())
