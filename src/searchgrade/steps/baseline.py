"""The step `baseline`: build the task's baseline, once for each corpus and for all submissions."""

import shutil
from functools import partial

from searchgrade.harness.build import TABLE, build_reference
from searchgrade.sandbox.host import usable_cpus
from searchgrade.steps import build, verify
from searchgrade.steps.step import Job, Step
from searchgrade.store.cache import folder_digest, is_intact
from searchgrade.store.files import empty_folder


def _build_baseline(job: Job) -> str:
    """Build the baseline unless the cache has it.

    The index can take gigabytes and hours, so it lies in the cache, and the job's folder links to it.
    """
    prepared, options, name = job.prepared, job.grading.options, job.grading.task.baseline
    assert name
    model = prepared.model_of(name) or ""
    files = prepared.corpus_files() | prepared.dataset.models.get(model, {})
    recipe = (
        {file: prepared.dataset.sha256[path] for file, path in files.items()},
        (options.models().get(model), options.gpu_choice, min(options.build_cpus, len(usable_cpus()))),
        prepared.task.submission(name).digest(),
        (prepared.interpreter.digest, job.grading.settings.unenforced, prepared.request.grader),
    )
    built = prepared.request.derived(
        name, recipe, partial(build_reference, prepared, name), again=job.again.exists()
    )
    build.require_unchanged_data(job)
    shutil.copy(built / TABLE, empty_folder(job.folder))
    for part in ("app", "index"):
        (job.folder / part).symlink_to(built / part)
    return folder_digest(built / "index")


STEP = Step(
    name="baseline",
    needs=(verify.STEP,),
    files=(),
    key=lambda grading: (build.conditions(grading), grading.references_digest),
    run=_build_baseline,
    doing="building the baseline",
    is_shared=True,
    applies=lambda grading: grading.task.baseline is not None,
    holds=lambda job: is_intact((job.folder / "index").readlink().parent),
)
