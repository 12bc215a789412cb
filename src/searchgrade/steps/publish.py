"""The step `publish`: give the result its name, all at once, and remove the steps that it has outdated."""

import dataclasses
import json
import os
import shutil
from pathlib import Path

from searchgrade.formats import tables
from searchgrade.harness.call_log import RANKINGS
from searchgrade.results import history, published
from searchgrade.steps import baseline, build, freeze, rounds, score, verify
from searchgrade.steps.step import STAMP, Job, Step
from searchgrade.store.files import remove, write_atomically


def current_folder(job: Job) -> Path | None:
    """Return the folder in which this grading's result is published, if it is there and still holds."""
    place = job.grading.place
    for folder in (place.folder,) if place.takes_name else (place.folder, place.own_folder):
        if published.is_current(folder, job.keys["score"]):
            digest = (published.read_details(folder) or {}).get("digests", {}).get("data")
            return folder if digest == verify.unchanged_digest(job.inputs["data"]) else None
    return None


def _save_for_replay(job: Job) -> None:
    grading, candidate = job.grading, build.candidate_of(job, job.inputs["build"])
    saved = {
        "config": dataclasses.asdict(grading.settings)
        | {grading.task.name: dataclasses.asdict(grading.options)},
        "dataset": dataclasses.asdict(job.prepared.dataset),
        "python": grading.interpreter.executable,
        "folders": [folder.relative_to(grading.steps_folder) for folder in candidate.folders],
        "bundled_name": candidate.bundled_name,
        "baseline": (job.inputs["baseline"] / "index").readlink().parent
        if "baseline" in job.inputs
        else None,
    }
    write_atomically(grading.steps_folder / published.REPLAY, score.as_json(saved))


def _publish(job: Job) -> None:
    steps, place = job.grading.steps_folder, job.grading.place
    in_use = [
        step.folder_name(job.keys[step.name]) for step in score.STEP.with_needs() if step.name in job.keys
    ]
    own_rounds = tables.read_header(job.inputs["rounds"] / rounds.TABLE)["prefix"]
    for path in steps.iterdir():
        if not path.name.startswith((*in_use, own_rounds, RANKINGS)):
            remove(path)
    rounds.remove_unused_rankings(steps)
    _save_for_replay(job)
    skipped = shutil.ignore_patterns(STAMP)
    draft = shutil.copytree(
        job.inputs["score"], steps / "result.partial", ignore=skipped, copy_function=shutil.copy
    )
    details = json.loads((draft / score.OUTCOME).rename(draft / published.DETAILS).read_bytes())
    for name, content in published.reward_files(details["reward"]).items():
        (draft / name).write_bytes(content)
    (draft / published.STEPS).symlink_to(os.path.relpath(steps, place.folder))
    history.put_in_place(draft, place)


STEP = Step(
    name="publish",
    needs=(verify.STEP, freeze.STEP, build.STEP, baseline.STEP, rounds.STEP, score.STEP),
    files=(published.DETAILS, *published.TABLES),
    key=lambda grading: None,
    run=_publish,
)
