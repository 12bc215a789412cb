"""Whether a task is sound on a dataset: its baseline repeats, its gates can be met, its reward holds."""

import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np

from searchgrade.data.manifest import Manifest
from searchgrade.formats import tables
from searchgrade.harness.prepared_task import PreparedTask
from searchgrade.report import uncertainty
from searchgrade.results.published import CALIBRATION, STEPS
from searchgrade.results.stored import StoredResult
from searchgrade.steps.spec import GradingSpec
from searchgrade.store.files import empty_folder, write_atomically
from searchgrade.terminal import logging_to, tell


def calibrate(grading: GradingSpec, data_folder: Path, log: Path) -> None:
    """Write calibration.json beside the finished result of `tuned`."""
    prepared = PreparedTask(grading.task, grading.request, Manifest.load(data_folder), grading.interpreter)
    result = StoredResult.load(grading.place.folder)
    details, scratch = result.details, result.folder.parent / STEPS / "calibration"
    tell(f"{grading.title}: regenerating the baseline twice")
    with logging_to(log):
        first, second = (grading.task.calibration(prepared, empty_folder(scratch)) for _ in range(2))
        print(first, second, sep="\n")
    shutil.rmtree(scratch)
    samples = uncertainty.resampled_rewards(result)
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
        "digests": details["digests"],
    }
    write_atomically(result.folder.parent / CALIBRATION, json.dumps(report, indent=2).encode())
