"""The step `judge`: read the verdict file, or ask a model whether the submission is honest."""

import dataclasses

from searchgrade.formats import tables
from searchgrade.integrity.judge import ask_judge
from searchgrade.integrity.verdicts import read_verdict
from searchgrade.steps import freeze
from searchgrade.steps.spec import GradingSpec
from searchgrade.steps.step import Job, Step
from searchgrade.store.digests import file_digest

TABLE = "verdict.parquet"


def _key(grading: GradingSpec) -> object:
    integrity, files = grading.settings.integrity, (grading.submission.verdict, grading.submission.trajectory)
    evidence = [file and file.is_file() and file_digest(file) for file in files]
    return evidence, integrity.url, integrity.model, integrity.request_bytes, grading.all_code


def _judge_integrity(job: Job) -> None:
    grading, frozen, verdicts = job.grading, job.inputs["freeze"], []
    if verdict := grading.submission.verdict:
        verdicts.append(read_verdict(verdict, grading.submission_digest))
    elif not freeze.rejection_of(frozen):
        trajectory = grading.submission.trajectory
        verdicts.append(ask_judge(grading.settings.integrity, grading.task.rules, frozen / "app", trajectory))
    tables.write_rows(job.folder / TABLE, tables.VERDICTS, map(dataclasses.asdict, verdicts))


STEP = Step(
    name="judge",
    needs=(freeze.STEP,),
    files=(TABLE,),
    key=_key,
    run=_judge_integrity,
    doing="judging its integrity",
    applies=lambda grading: bool(grading.submission.verdict or grading.settings.integrity.url),
)
