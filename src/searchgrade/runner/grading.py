"""One grading from start to end, as `grade` runs it in a worker."""

import dataclasses
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from searchgrade.errors import GradingError
from searchgrade.results import history, published
from searchgrade.results.feedback import feedback_of
from searchgrade.runner.worker_main import is_spent
from searchgrade.settings.loading import merged, read_settings
from searchgrade.steps import graph, publish
from searchgrade.steps.refusals import require_named_things
from searchgrade.steps.spec import GradingSpec, gradings_for
from searchgrade.store import bundle
from searchgrade.store.files import folder_lock
from searchgrade.store.locks import lock_in, locked
from searchgrade.submissions.naming import folder_name

Outcome = tuple[Path, dict[str, Any], str]
"""A result's folder, details and feedback."""


def _specs(task: str, submission: str, name: str | None, settings: dict[str, Any]) -> list[GradingSpec]:
    """Return the submission's grading on each instance."""
    gradings = gradings_for(task, merged(read_settings(bundle.CONFIG), settings) | {"submission": submission})
    if len({grading.submission for grading in gradings}) > 1:
        raise GradingError(
            f"{submission} lists several submissions. Grade each by itself, or use `searchgrade run`."
        )
    if name is None:
        return [dataclasses.replace(grading, takes_name=False) for grading in gradings]
    if name != folder_name(name):
        raise GradingError(f"{name!r:.60} cannot name a result's folder. It could be {folder_name(name)!r}.")
    named = dataclasses.replace(gradings[0].submission, name=name)
    return [dataclasses.replace(grading, submission=named) for grading in gradings]


def advance(
    task: str, submission: str, name: str | None, settings: dict[str, Any], announces: bool
) -> list[Outcome] | None:
    """Run the steps that are not done, and return the result on each instance.

    Returns None if making the data has spent this process. Another call then goes on from there.
    """
    gradings, outcomes = _specs(task, submission, name, settings), []
    for grading in gradings:
        if not (outcome := _advance_one(grading, announces)):
            return None
        outcomes.append(outcome)
    return outcomes


def _advance_one(grading: GradingSpec, announces: bool) -> Outcome | None:
    require_named_things([grading])
    results = grading.settings.results
    with (
        locked(lock_in(results), f"a workflow that is writing to {results}", shared=True),
        folder_lock(grading.steps_folder),
    ):
        jobs = graph.jobs_of(grading)
        if not publish.current_folder(jobs[-1]):
            history.make_way(grading.place)
            for job in jobs:
                with folder_lock(job.folder) if job.step.is_shared else nullcontext():
                    if job.is_done():
                        continue
                    graph.run(job, announces)
                if job is jobs[0] and is_spent():
                    return None
        # The name could pass to another folder's result between the two looks.
        with history.names_locked(grading.place):
            folder = publish.current_folder(jobs[-1])
            details = folder and published.read_details(folder)
        if not (folder and details):
            raise GradingError(
                "The data changed during the grading, so there is no measurement. Run it again."
            )
        return folder, details, feedback_of(details)
