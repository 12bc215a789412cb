"""The step `freeze`: copy the submission, so that what is graded is what was digested."""

from pathlib import Path

from searchgrade.errors import GradingError, Rejection
from searchgrade.formats import tables
from searchgrade.harness.call_log import as_header, rejection_in
from searchgrade.steps.step import Job, Step
from searchgrade.store import trees
from searchgrade.store.digests import file_digest
from searchgrade.store.files import empty_folder
from searchgrade.store.private import private_folder, secret_file
from searchgrade.submissions import Submission
from searchgrade.submissions.rules import require_valid

_TABLE = "files.parquet"


def _freeze_submission(job: Job) -> None:
    grading, app = job.grading, empty_folder(job.folder) / "app"
    submission, task, settings = grading.submission, grading.task, grading.settings
    secret = (private_folder(), secret_file(settings.secret))
    for private in (settings.results, settings.cache, settings.hidden, grading.request.folder, *secret):
        if private and private.resolve().is_relative_to(submission.path.resolve()):
            raise GradingError(
                f"{private} lies inside the submission, which could then read it. Move it out."
            )
    rows, rejection = [], None
    try:
        submission.copy_to(app)
        if Submission(submission.name, app).digest() != grading.submission_digest:
            raise GradingError(f"{submission.path} changed while it was being graded. Run the command again.")
        rows = [
            {"path": ascii(entry.path)[1:-1], "bytes": entry.size, "sha256": file_digest(app / entry.path)}
            for entry in trees.walk(app)
            if entry.is_file
        ]
        require_valid(app, task.build_is_optional, task.python_only)
    except Rejection as fault:
        rejection = fault
    tables.write_rows(job.folder / _TABLE, tables.FILES, rows, as_header(rejection))


def rejection_of(folder: Path) -> Rejection | None:
    """Return the rule on files that the frozen submission breaks, if it breaks one."""
    return rejection_in(tables.read_header(folder / _TABLE))


STEP = Step(
    name="freeze",
    needs=(),
    files=(),
    key=lambda grading: (grading.submission_digest, grading.submission.is_bundled, grading.request.grader),
    run=_freeze_submission,
)
