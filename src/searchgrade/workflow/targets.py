"""What the targets of a run ask for."""

from collections.abc import Sequence
from dataclasses import dataclass

from searchgrade.errors import GradingError
from searchgrade.results import published
from searchgrade.settings.general import Settings
from searchgrade.settings.task import absolute
from searchgrade.steps.spec import GradingSpec
from searchgrade.tasks import task_names


@dataclass(frozen=True)
class Targets:
    """The rules and files that were named on the command line."""

    names: frozenset[str]
    settings: Settings

    @property
    def rewarded_tasks(self) -> list[str]:
        """Return the tasks whose reward is a target, or that the `task` setting names."""
        return [
            task
            for task in task_names()
            if self.names & {"all", f"reward_{task}"} or self.settings.task == task
        ]

    @property
    def tasks(self) -> list[str]:
        """Return all tasks that are asked for. Their settings are checked together, before anything runs."""
        by_rule = self.rewarded_tasks or (task_names() if "calibrate" in self.names else ())
        return [*by_rule, *(parts[0] for parts in self._files)]

    @property
    def _files(self) -> list[tuple[str, ...]]:
        """Return the targets that lie in a task's folder, each as the parts of its path from there on."""
        results, paths = self.settings.results, map(absolute, self.names)
        found = [path.relative_to(results).parts for path in paths if results in path.parents]
        return [parts for parts in found if parts[0] in task_names() and len(parts) > 2]

    def wanted(self, gradings: Sequence[GradingSpec]) -> Sequence[GradingSpec]:
        """Return those of a task's gradings that are asked for, and refuse a target that none gives."""
        if misplaced := [name for name in self.names if "=" in name and "/" not in name.split("=")[0]]:
            raise GradingError(f"{misplaced[0]} is no target. Put --config before the settings.")
        task, folders = gradings[0].task.name, [grading.place.folder for grading in gradings]
        named = {self.settings.results.joinpath(*parts[:3]) for parts in self._files if parts[0] == task}
        shared = {
            folder.parent / name for folder in folders for name in (published.STEPS, published.CALIBRATION)
        }
        if foreign := named - shared - {*folders}:
            raise GradingError(
                f"These settings give results such as {folders[0]}, and not {foreign.pop()}. "
                "Name its `dataset` and `submission` with --config."
            )
        if not named or named & shared or task in self.rewarded_tasks:
            return gradings
        return [grading for grading in gradings if grading.place.folder in named]
