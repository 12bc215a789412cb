"""What the rules ask: the patterns of their outputs, and each job's inputs, params and resources."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from searchgrade.pipeline import published
from searchgrade.pipeline.grading import OWN_STEPS, TABLES, Grading
from searchgrade.pipeline.run import Run
from searchgrade.tasks import task_named


class Plan:
    def __init__(self, run: Run) -> None:
        self._run = run
        self.results = run.results

    # Patterns for the rules' outputs and logs.

    def output(self, step: str, *, shared: bool = False, suffix: str = "") -> str:
        return f"{self._steps(shared)}/{step}-{{key}}{suffix}/{TABLES[step]}"

    def log(self, step: str, *, shared: bool = False, suffix: str = "") -> str:
        return f"{self._steps(shared)}/{step}-{{key}}{suffix}.log"

    def result(self, name: str) -> str:
        return f"{self.results}/{{task}}/{{dataset}}/{{submission}}/{name}"

    @property
    def beside_details(self) -> list[str]:
        """Return a result's other files. Snakemake removes all or none of a failed job's outputs."""
        return [self.result(name) for name in (*self._run.reward_files, *published.TABLES)]

    @property
    def reward_log(self) -> str:
        return f"{self._steps(shared=False)}/reward.log"

    def _steps(self, shared: bool) -> str:
        steps = published.STEPS if shared else f"{OWN_STEPS}/{{submission}}"
        return f"{self.results}/{{task}}/{{dataset}}/{steps}"

    # Functions of a job's wildcards, for the rules' inputs, params and resources.

    def grading(self, wildcards: Any) -> Grading:
        gradings = self._run.gradings(wildcards.task)
        # Data and baselines are the same for every submission.
        grading = gradings.get(wildcards.get("submission") or next(iter(gradings)))
        key = wildcards.get("key")
        if grading and wildcards.get("dataset") not in (None, grading.folder.parent.name):
            grading = None
        if not grading or (key and not any(known.startswith(key) for known in grading.keys.values())):
            sys.exit("Error: the submission, the data or the settings changed during the run. Run it again.")
        return grading

    def tables(self, *steps: str) -> Callable[[Any], list[str]]:
        """The tables of these steps, less those that the grading does not have."""

        def paths(wildcards: Any) -> list[str]:
            grading = self.grading(wildcards)
            has = {"baseline": grading.task.baseline, "judge": grading.is_judged}
            found = [
                grading.measurements if step == "calls" else [grading.table(step)]
                for step in steps
                if has.get(step, True)
            ]
            return [str(path) for paths in found for path in paths]

        return paths

    def gpus(self, wildcards: Any) -> int:
        return int(self._run.settings.of(wildcards.task).gpu_choice is not None)

    def memory_mb(self, wildcards: Any) -> int:
        """For a scheduler. Its limit may stand in for ours, except where the grader must fit beside ours."""
        megabytes: int = self._run.settings.of(wildcards.task).memory_bytes >> 20
        return megabytes + 2048 * task_named(wildcards.task).serves

    def rewards(self, *tasks: str) -> Callable[[Any], list[str]]:
        return lambda _: [
            str(one.folder / published.DETAILS) for task in tasks for one in self._run.gradings(task).values()
        ]

    def leaderboard_inputs(self, wildcards: Any) -> list[str]:
        self._run.retract_leaderboard()
        return self.rewards(*self._run.requested_tasks)(wildcards)

    def tuned(self, wildcards: Any) -> Grading:
        grading = self._run.gradings(wildcards.task).get("tuned")
        if not (grading and grading.submission.is_bundled):
            sys.exit("Error: calibrate grades the bundled `tuned`. Pass --config submission=tuned.")
        return grading

    def calibrations(self, wildcards: Any) -> list[Path]:
        return self._run.calibrations
