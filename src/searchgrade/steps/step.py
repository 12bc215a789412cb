"""What a step is, and a job: one step of one grading.

A job's folder is named after a digest of all that the job depends on. So a change asks for a folder that does
not exist yet, whatever the files' times say, and whatever Snakemake remembers.
"""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from searchgrade.data.manifest import Manifest
from searchgrade.errors import GradingError
from searchgrade.harness.prepared_task import PreparedTask
from searchgrade.settings.task import TaskSettings
from searchgrade.steps.spec import GradingSpec

STAMP = "done.json"
"""A job's last file. It has the job's identity, and the identities of the inputs that the job read."""


@dataclass(frozen=True)
class Step:
    """One rule of the workflow."""

    name: str
    needs: tuple[Step, ...]
    files: tuple[str, ...]
    """What it writes into its folder. If there are none, the whole folder is its output."""
    key: Callable[[GradingSpec], object]
    """Returns all that it depends on, apart from the steps that it needs."""
    run: Callable[[Job], str | None]
    """Does the work. It returns a digest of the outcome if the same work always gives the same one."""
    doing: str | None = None
    """What the terminal is told when it starts, if it can take long."""
    is_shared: bool = False
    """Whether it is the same for all submissions."""
    applies: Callable[[GradingSpec], bool] = lambda grading: True
    holds: Callable[[Job], bool] = lambda job: True
    """Says whether a finished job is still good, in what its key cannot tell."""

    def with_needs(self) -> Iterator[Step]:
        """Yield the steps that it needs, each after its own needs and some twice, and then itself."""
        for need in self.needs:
            yield from need.with_needs()
        yield self

    def folder_name(self, key: str) -> str:
        return f"{self.name}-{key[:16]}"


@dataclass(frozen=True)
class Job:
    """One step of one grading, with the folders that it reads and writes."""

    step: Step
    grading: GradingSpec
    keys: Mapping[str, str]
    """The key of each of the grading's steps."""
    inputs: Mapping[str, Path]
    """The folder of each step that it needs."""
    folder: Path
    log: Path

    @property
    def again(self) -> Path:
        """Return a file whose presence says that the user forced this job, so that nothing may be reused."""
        return self.log.with_suffix(".again")

    @property
    def prepared(self) -> PreparedTask[TaskSettings]:
        grading = self.grading
        return PreparedTask(
            grading.task, grading.request, Manifest.load(self.inputs["data"]), grading.interpreter
        )

    def identities_of_inputs(self) -> dict[str, str]:
        return {name: _stamp(folder)["identity"] for name, folder in self.inputs.items()}

    def is_done(self) -> bool:
        """Say whether the job has finished, on the inputs as they are now, and still holds."""
        try:
            is_whole = all((self.folder / name).exists() for name in self.step.files)
            return (
                is_whole
                and _stamp(self.folder)["inputs"] == self.identities_of_inputs()
                and self.step.holds(self)
            )
        except FileNotFoundError, GradingError, ValueError:
            return False


def _stamp(folder: Path) -> dict[str, Any]:
    stamp: dict[str, Any] = json.loads((folder / STAMP).read_bytes())
    return stamp
