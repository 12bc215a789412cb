"""What one grading is of: a submission, a task, a dataset and settings, and where its files go."""

import dataclasses
import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from searchgrade.data.request import Request
from searchgrade.errors import GradingError
from searchgrade.harness.task import Task
from searchgrade.results.history import Place
from searchgrade.results.published import OWN_STEPS
from searchgrade.sandbox.interpreter import Interpreter, describe
from searchgrade.settings.general import Settings
from searchgrade.settings.task import TaskSettings, absolute
from searchgrade.store import bundle
from searchgrade.store.digests import digest_of
from searchgrade.submissions import Submission
from searchgrade.submissions.naming import automatic_names, folder_name, resolve
from searchgrade.tasks import load_settings, task_named


@dataclass(frozen=True)
class GradingSpec:
    """All that decides one grading. Each digest is taken once, so that its steps agree on it."""

    request: Request[TaskSettings]
    submission: Submission
    interpreter: Interpreter
    takes_name: bool = True
    """Whether a result of another folder gives its name up to this one."""

    @property
    def task(self) -> Task[TaskSettings]:
        return task_named(self.request.task)

    @property
    def settings(self) -> Settings:
        return self.request.settings

    @property
    def options(self) -> TaskSettings:
        return self.request.options

    @property
    def slots(self) -> int:
        return self.task.slots(self.request)

    @property
    def dataset_name(self) -> str:
        return folder_name(absolute(self.settings.dataset).name)

    @cached_property
    def submission_digest(self) -> str:
        return self.submission.digest()

    @cached_property
    def references_digest(self) -> str:
        return digest_of([self.task.submission(name).digest() for name in self.task.references])

    @cached_property
    def all_code(self) -> str:
        """Return a digest of the code of all steps, where `request.grader` leaves out scoring and judging."""
        return bundle.task_code(self.task.package, after_measuring=True)

    @cached_property
    def place(self) -> Place:
        submission, settings = self.submission, self.settings
        sources = {
            "dataset": str(self.request.folder or settings.dataset),
            "submission": str(submission.path.name if submission.is_bundled else submission.path),
        }
        instance = f"{self.dataset_name}-{settings.seed}" if settings.instances else self.dataset_name
        return Place(
            folder=settings.results / self.request.task / instance / submission.name,
            sources=sources,
            sources_from_results={
                kind: os.path.relpath(path, settings.results) if os.path.isabs(path) else path
                for kind, path in sources.items()
            },
            submission_digest=self.submission_digest,
            other_names=tuple(automatic_names(submission.path)),
            takes_name=self.takes_name,
        )

    @property
    def steps_folder(self) -> Path:
        """Return the folder of the steps that no other submission shares."""
        return self.place.folder.parent / OWN_STEPS / self.place.own_folder.name

    @property
    def title(self) -> str:
        return " / ".join(self.place.folder.parts[-3:])


def gradings_for(name: str, config: Mapping[str, Any]) -> list[GradingSpec]:
    """Return a grading for each seed and submission in the settings. Raises GradingError for bad ones."""
    task = task_named(name)
    settings, options = load_settings(config, name)
    found = resolve({one: task.submissions / one for one in task.bundled}, settings.submission)
    given = {key: value for key in ("verdict", "trajectory") if (value := getattr(settings.integrity, key))}
    if given and len(found) > 1:
        raise GradingError(
            "A verdict or a trajectory belongs to one submission. Give each its own in a sheet."
        )
    own_python = describe()
    grader = digest_of(bundle.task_code(task.package, after_measuring=False), own_python.digest)
    request = Request(name, settings, options, bundle.data_code(task.package), grader)
    interpreter = describe(settings.python) if settings.python else own_python
    return [
        GradingSpec(instance, dataclasses.replace(one, **given), interpreter)
        for instance in [request.with_settings(seed=seed) for seed in settings.instances] or [request]
        for one in found
    ]
