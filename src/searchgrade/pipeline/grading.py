"""One submission on one dataset: the key and the folder of each of its steps.

A step's folder is named after a digest of all that the step depends on. So an output that exists is
current, whatever the files' times say, and whatever Snakemake remembers.
"""

import dataclasses
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from searchgrade import bundle
from searchgrade.datasets.request import Request
from searchgrade.digests import digest_of, file_digest
from searchgrade.errors import GradingError
from searchgrade.pipeline.published import STEPS
from searchgrade.sandbox.interpreter import Interpreter, describe
from searchgrade.settings import Settings, Stage, absolute
from searchgrade.submissions import Submission, bundled
from searchgrade.submissions.naming import folder_name, resolve
from searchgrade.tasks import Task, task_named

TABLES = {
    "data": "assets.parquet",
    "baseline": "builds.parquet",
    "freeze": "files.parquet",
    "build": "builds.parquet",
    "round": "calls.parquet",
    "rounds": "calls.parquet",
    "metrics": "metrics.parquet",
    "judge": "verdict.parquet",
}
_SHARED = ("data", "baseline")
OWN_STEPS = f"{STEPS}/of"
"""Beside the results, which come and go as whole folders, this has a folder of steps for each."""


def dataset_folder(results: Path, task: str, dataset: str) -> Path:
    return results / task / folder_name(absolute(dataset).name)


@dataclass(frozen=True)
class Grading:
    request: Request
    submission: Submission
    interpreter: Interpreter

    @property
    def task(self) -> Task:
        return task_named(self.request.task)

    @property
    def settings(self) -> Settings:
        return self.request.settings

    @property
    def folder(self) -> Path:
        return (
            dataset_folder(self.settings.results, self.task.name, self.settings.dataset)
            / self.submission.name
        )

    @property
    def sources(self) -> dict[str, str]:
        """Tells this grading from one of other folders with the same names."""
        submission = self.submission.path.name if self.submission.is_bundled else self.submission.path
        return {"dataset": str(self.request.folder or self.settings.dataset), "submission": str(submission)}

    @property
    def sources_from_results(self) -> dict[str, str]:
        """Return the same as relative paths, which stay as they are when a whole project moves."""
        return {
            kind: os.path.relpath(source, self.settings.results) if os.path.isabs(source) else source
            for kind, source in self.sources.items()
        }

    @property
    def steps_folder(self) -> Path:
        return self.folder.parent / OWN_STEPS / self.submission.name

    @property
    def is_judged(self) -> bool:
        return bool(self.submission.verdict or self.settings.integrity.url)

    @cached_property
    def submission_digest(self) -> str:
        return self.submission.digest()

    @cached_property
    def references_digest(self) -> str:
        return digest_of([bundled(self.task.name, name).digest() for name in self.task.references])

    @cached_property
    def keys(self) -> dict[str, str]:
        settings, stage = self.settings, self.request.options.of_stage
        sandbox = (self.interpreter, settings.cgroup_parent, settings.unenforced)
        # The grader's own packages and its measuring code are in the data's key too, and so in later ones.
        grader = (describe().digest, bundle.measuring_code())
        keys = {"data": self.request.key}
        keys["baseline"] = digest_of(keys["data"], sandbox, stage(Stage.BUILD), self.references_digest)
        keys["freeze"] = digest_of(self.submission_digest, self.submission.is_bundled, grader)
        keys["build"] = digest_of(keys["data"], sandbox, stage(Stage.BUILD), keys["freeze"])
        keys["round"] = digest_of(keys["build"], stage(Stage.RUN))
        keys["rounds"] = digest_of(keys["round"], stage(Stage.METRICS), keys["baseline"])
        keys["score"] = digest_of(stage(Stage.SCORE), bundle.all_code())
        keys["metrics"] = digest_of(keys["rounds"], bundle.all_code())
        evidence = [
            file and file.is_file() and file_digest(file)
            for file in (self.submission.verdict, self.submission.trajectory)
        ]
        integrity = settings.integrity
        judge = (integrity.url, integrity.model, integrity.request_bytes, bundle.all_code())
        keys["judge"] = digest_of(keys["freeze"], evidence, judge)
        keys["reward"] = digest_of(
            keys["metrics"],
            keys["judge"],
            dataclasses.asdict(self.request.options),
            settings.changes(self.task.name),
            (self.sources, self.sources_from_results),
        )
        return keys

    def step(self, name: str, number: int | None = None) -> Path:
        parent = self.folder.parent / STEPS if name in _SHARED else self.steps_folder
        return parent / (f"{name}-{self.keys[name][:16]}" + (f"-{number}" if number else ""))

    def table(self, name: str, number: int | None = None) -> Path:
        """The file that a step writes last, and that Snakemake knows as its output."""
        return self.step(name, number) / TABLES[name]

    @property
    def measurements(self) -> list[Path]:
        if self.task.serves:
            return [self.table("round", number) for number in range(1, self.request.options.rounds + 1)]
        return [self.table("rounds")]

    @property
    def own_steps(self) -> list[Path]:
        named = [self.step(name) for name in ("freeze", "build", "metrics", "judge")]
        return [*named, *(table.parent for table in self.measurements)]


def gradings_for(task: str, settings: Settings) -> list[Grading]:
    found = resolve(task, settings.submission)
    given = {key: value for key in ("verdict", "trajectory") if (value := getattr(settings.integrity, key))}
    if given and len(found) > 1:
        raise GradingError(
            "A verdict or a trajectory belongs to one submission. Give each its own in a sheet."
        )
    request, interpreter = Request(task, settings), describe(settings.python)
    return [Grading(request, dataclasses.replace(one, **given), interpreter) for one in found]
