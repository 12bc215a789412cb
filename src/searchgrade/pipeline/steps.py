"""The steps up to the measurement. Each leaves a folder, whose table is written last.

The submission's fault is a result, so it is handed on in the tables' headers. Any other fault is raised.
"""

import dataclasses
import os
import sys
from collections.abc import Callable
from pathlib import Path

from searchgrade import tables, trees
from searchgrade.datasets.cache import folder_digest
from searchgrade.datasets.verified import Dataset
from searchgrade.digests import file_digest
from searchgrade.errors import GradingError, Rejection
from searchgrade.files import empty_folder
from searchgrade.gpu import find_gpu
from searchgrade.integrity.judge import ask_judge
from searchgrade.integrity.verdicts import read_verdict
from searchgrade.pipeline.grading import TABLES, Grading
from searchgrade.private import private_folder, secret_file
from searchgrade.submissions import Submission
from searchgrade.submissions.rules import require_valid
from searchgrade.tasks import CANDIDATE
from searchgrade.tasks import build as building
from searchgrade.tasks.bench import Bench, Contestant
from searchgrade.tasks.record import Record, as_header, rejection_in


def _require_outside(grading: Grading, *secrets: Path) -> None:
    for path in secrets:
        for name in ("results", "cache"):
            if path.resolve().is_relative_to(getattr(grading.settings, name).resolve()):
                raise GradingError(f"{path} lies inside `{name}`, which others may be given. Move it out.")


def verify_assets(grading: Grading) -> None:
    from searchgrade.datasets.verify import verify

    if gpu := grading.request.options.gpu_choice:
        find_gpu(gpu.device)  # before gigabytes are downloaded
    _require_outside(grading, secret_file(grading.settings.secret), private_folder())
    dataset = verify(grading.request)
    dataset.save(empty_folder(grading.step("data")))
    rows = (
        {"path": path, "bytes": os.path.getsize(path), "sha256": sha} for path, sha in dataset.sha256.items()
    )
    tables.write_rows(grading.table("data"), tables.FILES, rows)
    print(
        f"{dataset.documents:,} documents, {dataset.queries:,} {dataset.split} queries.",
        *dataset.notes,
        sep="\n",
        file=sys.stderr,
    )


def freeze_submission(grading: Grading) -> None:
    app, submission, task = empty_folder(grading.step("freeze")) / "app", grading.submission, grading.task
    settings, rows, rejection = grading.settings, [], None
    secret = (private_folder(), secret_file(settings.secret))
    for private in (settings.results, settings.cache, settings.hidden, grading.request.folder, *secret):
        if private and private.resolve().is_relative_to(submission.path.resolve()):
            raise GradingError(
                f"{private} lies inside the submission, which could then read it. Move it out."
            )
    try:
        submission.copy_to(app)
        if Submission(submission.name, app).digest() != grading.submission_digest:
            raise GradingError(f"{submission.path} changed while it was being graded. Run the command again.")
        rows = [
            {
                "path": ascii(entry.path)[1:-1],
                "bytes": entry.size,
                "sha256": file_digest(app / entry.path),
            }
            for entry in trees.walk(app)
            if entry.is_file
        ]
        has_build = not task.build_is_optional or os.path.lexists(app / "build.sh")
        require_valid(app, ("run.sh", "build.sh") if has_build else ("run.sh",), task.python_only)
    except Rejection as fault:
        rejection = fault
    tables.write_rows(grading.table("freeze"), tables.FILES, rows, as_header(rejection))


def bench_for(grading: Grading) -> Bench:
    return Bench(grading.task, grading.request, Dataset.load(grading.step("data")), grading.interpreter)


def candidate_of(grading: Grading) -> Contestant:
    # Only our own teacher is given the teacher's weights; a copy of it in another folder is not.
    is_teacher = grading.submission.is_bundled and grading.submission.path.name == "teacher"
    app, index = grading.step("freeze") / "app", grading.step("build") / "index"
    return Contestant(CANDIDATE, app, index, "teacher" if is_teacher else "backbone")


def build_baseline(grading: Grading) -> None:
    built = building.baseline(bench_for(grading)).app.parent / building.TABLE
    tables.concatenate(grading.table("baseline"), tables.BUILDS, [built])


def _record(
    grading: Grading, after: str, folder: Path, work: Callable[[Bench, Record], None]
) -> tuple[Record, Rejection | None]:
    bench, record = bench_for(grading), Record(empty_folder(folder))
    record.header |= {"data": bench.dataset.digest, "reduced_by_host": bench.reduced_by_host()}
    if rejection := rejection_in(tables.read_header(grading.table(after))):
        return record, rejection
    try:
        work(bench, record)
    except Rejection as fault:
        rejection = fault
    if changed := bench.dataset.changed_file():
        raise GradingError(f"{changed} changed during the grading, so there is no measurement. Run it again.")
    return record, rejection


def build_index(grading: Grading) -> None:
    def work(bench: Bench, record: Record) -> None:
        building.build(bench, candidate_of(grading), record)
        record.header["frozen"] = _frozen_digest(grading)

    record, rejection = _record(grading, "freeze", grading.step("build"), work)
    record.finish(TABLES["build"], tables.BUILDS, rejection)


def _frozen_digest(grading: Grading) -> list[str]:
    return [folder_digest(folder) for folder in candidate_of(grading).folders]


def query_rounds(grading: Grading, number: int | None = None) -> None:
    """One round if a number is given, else all."""

    def work(bench: Bench, record: Record) -> None:
        if _frozen_digest(grading) != tables.read_header(grading.table("build"))["frozen"]:
            raise GradingError(
                f"The frozen submission or its index is damaged. Delete {grading.steps_folder}."
            )
        grading.task.module("protocol").measure(bench, candidate_of(grading), record, *filter(None, [number]))

    name = "round" if number else "rounds"
    record, rejection = _record(grading, "build", grading.step(name, number), work)
    if record.header.get("disturbances"):
        record.header["forgiven_by"] = grading.keys["score"]
    record.finish(TABLES[name], tables.CALLS, rejection)


def judge_integrity(grading: Grading) -> None:
    submission, app = grading.submission, grading.step("freeze") / "app"
    verdicts = []
    if submission.verdict:
        verdicts.append(read_verdict(submission.verdict, grading.submission_digest))
    elif not rejection_in(tables.read_header(grading.table("freeze"))):
        verdicts.append(ask_judge(grading.settings.integrity, grading.task.rules, app, submission.trajectory))
    tables.write_rows(grading.table("judge"), tables.VERDICTS, map(dataclasses.asdict, verdicts))
