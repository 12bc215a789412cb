"""The order of the steps, which follows from what each needs, and running one of them."""

import json
import secrets
import time
import traceback
from typing import Any

from searchgrade.errors import GradingError, explain
from searchgrade.results.published import STEPS as SHARED_STEPS
from searchgrade.steps import publish
from searchgrade.steps.spec import GradingSpec
from searchgrade.steps.step import STAMP, Job
from searchgrade.store.digests import digest_of
from searchgrade.store.files import write_atomically
from searchgrade.terminal import logging_to, tell

ERROR = "\nError: "
"""What precedes the cause, at the end of the log of a job that failed."""


STEPS = {step.name: step for step in publish.STEP.with_needs()}


def jobs_of(grading: GradingSpec) -> list[Job]:
    """Return the grading's jobs, each after those that it needs. The last one publishes the result."""
    jobs: dict[str, Job] = {}
    keys: dict[str, str] = {}
    for name, step in STEPS.items():
        if step.applies(grading):
            inputs = {need.name: jobs[need.name].folder for need in step.needs if need.name in jobs}
            keys[name] = digest_of(step.key(grading), [keys[need] for need in inputs])
            parent = grading.place.folder.parent / SHARED_STEPS if step.is_shared else grading.steps_folder
            folder = parent / step.folder_name(keys[name])
            log = folder.with_name(f"{folder.name}.log")
            if step is publish.STEP:
                folder, log = grading.place.folder, parent.with_name(f"{grading.submission.name}.log")
            jobs[name] = Job(step, grading, keys, inputs, folder, log)
    return list(jobs.values())


def run(job: Job, announces: bool) -> None:
    """Run a job with its output in its log. Raises GradingError for any fault but the submission's."""
    step, title, started = job.step, job.grading.title, time.monotonic()
    if announces and step.doing:
        tell(f"{title.rpartition(' / ')[0] if step.is_shared else title}: {step.doing}")
    with logging_to(job.log):
        print(f"{title}: the step `{step.name}`, into {job.folder}")
        try:
            (job.folder / STAMP).unlink(missing_ok=True)
            inputs, identity = job.identities_of_inputs(), step.run(job)
            if step is not publish.STEP:
                stamp = {"identity": identity or secrets.token_hex(16), "inputs": inputs}
                write_atomically(job.folder / STAMP, json.dumps(stamp).encode())
        except (GradingError, OSError) as error:
            print(f"{ERROR}{explain(error)}")
            if isinstance(error, GradingError):
                raise
            raise GradingError(explain(error)) from error
        except Exception as error:
            print(f"{traceback.format_exc()}{ERROR}searchgrade itself failed ({error!r}). See {job.log}")
            raise
        finally:
            job.again.unlink(missing_ok=True)
        print(f"Done in {time.monotonic() - started:.2f} s.")


def run_described(step: str, *fields: Any) -> None:
    """Run a job that came from another process, with its step given by name."""
    run(Job(STEPS[step], *fields), announces=True)
