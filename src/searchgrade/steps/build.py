"""The step `build`: run build.sh under the limits, and freeze its index."""

from pathlib import Path

from searchgrade.errors import GradingError
from searchgrade.formats import tables
from searchgrade.harness.build import TABLE, build
from searchgrade.harness.call_log import CallLog
from searchgrade.harness.prepared_task import Contestant
from searchgrade.harness.scoring import CANDIDATE
from searchgrade.settings.task import Stage
from searchgrade.steps import freeze, verify
from searchgrade.steps.spec import GradingSpec
from searchgrade.steps.step import Job, Step
from searchgrade.store import trees
from searchgrade.store.digests import digest_of


def conditions(grading: GradingSpec) -> object:
    """Return all that decides the sandbox of a build."""
    settings = grading.settings
    return (
        grading.interpreter,
        settings.cgroup_parent,
        settings.unenforced,
        grading.slots,
        grading.options.of_stage(Stage.BUILD),
    )


def candidate_of(job: Job, built: Path) -> Contestant:
    """Return the frozen submission with the index in that folder."""
    submission = job.grading.submission
    name = submission.path.resolve().name if submission.is_bundled else None
    return Contestant(CANDIDATE, job.inputs["freeze"] / "app", built / "index", name)


def _state(candidate: Contestant) -> str:
    """Return what changes whenever a frozen file does. Unlike a digest of an index, it costs no reading."""
    entries = [(folder, entry.path) for folder in candidate.folders for entry in trees.walk(folder)]
    statuses = [(name, (folder / name).lstat()) for folder, name in entries]
    return digest_of([(name, status.st_size, status.st_ctime_ns) for name, status in statuses])


def is_as_built(job: Job, built: Path) -> bool:
    """Say whether the frozen submission and the index in that folder are as the build left them."""
    state = tables.read_header(built / TABLE).get("frozen")
    return state is None or state == _state(candidate_of(job, built))


def require_unchanged_data(job: Job) -> None:
    if changed := job.prepared.dataset.changed_file():
        raise GradingError(f"{changed} changed during the grading, so there is no measurement. Run it again.")


def _build_index(job: Job) -> None:
    candidate, prepared = candidate_of(job, job.folder), job.prepared
    if rejection := freeze.rejection_of(job.inputs["freeze"]):
        log = CallLog.begin(job.folder)
        log.rejection, log.header["reduced_by_host"] = rejection, prepared.reduced_by_host()
    else:
        log = build(prepared, candidate, job.folder)
        log.header["frozen"] = None if log.rejection else _state(candidate)
        require_unchanged_data(job)
    log.save(TABLE, tables.BUILDS)


STEP = Step(
    name="build",
    needs=(verify.STEP, freeze.STEP),
    files=(),
    key=conditions,
    run=_build_index,
    doing="building the index",
    holds=lambda job: is_as_built(job, job.folder),
)
