"""The step `rounds`: time the submission, and its references in turns with it.

Each round has a folder. So more `rounds`, or a looser gate after an early 0, times only what is missing.
"""

from pathlib import Path

from searchgrade.errors import GradingError
from searchgrade.formats import tables
from searchgrade.harness.build import TABLE as BUILDS
from searchgrade.harness.build import reference_in
from searchgrade.harness.call_log import RANKINGS, CallLog
from searchgrade.harness.prepared_task import Contestant
from searchgrade.harness.quick import was_cut_short
from searchgrade.harness.retiming import time_rounds
from searchgrade.sandbox.host import describe_host
from searchgrade.settings.task import Stage
from searchgrade.steps import baseline, build, freeze, verify
from searchgrade.steps.spec import GradingSpec
from searchgrade.steps.step import Job, Step
from searchgrade.store.digests import digest_of

TABLE = "calls.parquet"


def _conditions(grading: GradingSpec) -> object:
    """Return what decides how each round is run."""
    return grading.options.of_stage(Stage.RUN), grading.settings.quick


def _scoring(grading: GradingSpec) -> str:
    """Return a digest of what decides whether work may be left out, or a disturbance be forgiven."""
    return digest_of(grading.options.of_stage(Stage.SCORE), grading.options.rounds, grading.all_code)


def _folder_prefix(job: Job) -> str:
    """Return how the rounds' folders start. A task may check more in a round that is the only one."""
    inputs, is_alone = job.identities_of_inputs(), job.grading.options.rounds == 1
    return f"round-{digest_of(inputs, _conditions(job.grading), is_alone)[:16]}-"


def _earlier_rounds(job: Job, folders: list[Path]) -> list[CallLog]:
    """Return the first rounds, as far as an earlier run on this host has left them good."""
    logs: list[CallLog] = []
    for folder in [] if job.again.exists() else folders:
        try:
            log = CallLog.load(folder / TABLE)
        except OSError, GradingError:
            break
        if log.header["host"] != describe_host() or log.header["disturbances"]:
            break
        logs.append(log)
    return logs


def contestants(job: Job) -> tuple[Contestant, Contestant | None]:
    """Return the candidate, and the baseline if the task has one."""
    name = job.grading.task.baseline
    reference = reference_in(job.inputs["baseline"], name) if name else None
    return build.candidate_of(job, job.inputs["build"]), reference


def _time_rounds(job: Job) -> None:
    grading, prepared, built = job.grading, job.prepared, tables.read_header(job.inputs["build"] / BUILDS)
    numbers, prefix, logs = range(1, grading.options.rounds + 1), _folder_prefix(job), list[CallLog]()
    folders = [job.folder.with_name(f"{prefix}{number}") for number in numbers]
    if not built["rejection"]:
        if not build.is_as_built(job, job.inputs["build"]):
            raise GradingError("The frozen submission or its index changed after the build. Run it again.")
        earlier = _earlier_rounds(job, folders)
        for outdated in folders[len(earlier) :]:
            (outdated / TABLE).unlink(missing_ok=True)
        run = grading.task.protocol.rounds(prepared, *contestants(job), earlier)
        logs = time_rounds(prepared, numbers, run, lambda number: folders[number - 1], earlier)
        build.require_unchanged_data(job)
        for log in (log for log in logs if log not in earlier):
            log.save(TABLE, tables.CALLS)
    stopped_early = logs and len(logs) < len(numbers) and not logs[-1].rejection
    is_cut_short = stopped_early or any(map(was_cut_short, logs))
    is_forgiven = any(log.header["disturbances"] for log in logs)
    header = {
        "rounds": [log.folder.name for log in logs],
        "prefix": prefix,
        "only_for_scoring": _scoring(grading) if is_cut_short or is_forgiven else None,
    }
    tables.write_rows(job.folder / TABLE, tables.CALLS, (call for log in logs for call in log.calls), header)


def logs_in(folder: Path) -> list[CallLog]:
    """Return the rounds of a finished job."""
    return [
        CallLog.load(folder.parent / name / TABLE) for name in tables.read_header(folder / TABLE)["rounds"]
    ]


def remove_unused_rankings(steps_folder: Path) -> None:
    """Remove the rankings that none of a submission's rounds has."""
    headers = map(tables.read_header, steps_folder.glob(f"round-*/{TABLE}"))
    used = {name for header in headers for *_, name in header["rankings"]}
    for file in (steps_folder / RANKINGS).glob("*"):
        if file.name not in used:
            file.unlink()


def _holds(job: Job) -> bool:
    header = tables.read_header(job.folder / TABLE)
    has_rounds = all((job.folder.parent / name / TABLE).exists() for name in header["rounds"])
    return has_rounds and header["only_for_scoring"] in (None, _scoring(job.grading))


STEP = Step(
    name="rounds",
    needs=(verify.STEP, freeze.STEP, build.STEP, baseline.STEP),
    files=(TABLE,),
    key=lambda grading: (_conditions(grading), grading.options.rounds),
    run=_time_rounds,
    doing="timing the rounds",
    holds=_holds,
)
