"""Whether a task is sound on a dataset: its baseline repeats, its gates can be met, its reward holds."""

import json
import shutil
from typing import Any

import numpy as np

from searchgrade import tables
from searchgrade.files import empty_folder, write_atomically
from searchgrade.pipeline.grading import Grading
from searchgrade.pipeline.published import CALIBRATION, STEPS
from searchgrade.pipeline.steps import bench_for
from searchgrade.report import uncertainty
from searchgrade.report.result import Result


def calibrate(grading: Grading) -> None:
    """`grading` is that of `tuned`, and is done."""
    bench, result = bench_for(grading), Result.load(grading.folder)
    details, scratch = result.details, grading.folder.parent / STEPS / "calibration"
    first, second = (
        grading.task.module("protocol").regenerate(bench, empty_folder(scratch)) for _ in range(2)
    )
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
    write_atomically(grading.folder.parent / CALIBRATION, json.dumps(report, indent=2).encode())
