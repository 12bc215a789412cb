"""What the rules are declared with: each step's inputs, outputs, log and resources, and its body."""

import dataclasses
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from searchgrade.errors import GradingError
from searchgrade.results import published
from searchgrade.runner import workers
from searchgrade.sandbox.enclosure import memory_to_ask_for
from searchgrade.settings.task import absolute
from searchgrade.steps import graph, publish
from searchgrade.steps.step import Job
from searchgrade.tasks import task_named, task_names
from searchgrade.workflow.run import Jobs, WorkflowRun


class Rules:
    """Snakemake calls the methods that return files or resources while it builds the graph."""

    def __init__(self, config: Mapping[str, Any], workflow: Any) -> None:
        self._workflow, self.run = workflow, WorkflowRun(config, workflow)
        self.results = self.run.spelled_results
        self.tasks = [task_named(name) for name in task_names()]
        self._dataset = str(self.results / "{task}" / "{dataset}")

    @staticmethod
    def name(task: Any, step: str) -> str:
        """Return the name of the rule for a task's `baseline` or `rounds`."""
        return str(task.rule_names.get(step, f"{task.name}_{step}"))

    def folder(self, step: str) -> str:
        """Return the pattern of a step's folder."""
        if graph.STEPS[step] is publish.STEP:
            return f"{self._dataset}/{{submission}}"
        parent = (
            published.STEPS
            if graph.STEPS[step].is_shared
            else f"{published.OWN_STEPS}/{{submission}}.{{source}}"
        )
        return f"{self._dataset}/{parent}/{graph.STEPS[step].folder_name('{key}')}"

    def files(self, step: str) -> list[str]:
        return [f"{self.folder(step)}/{name}" for name in graph.STEPS[step].files]

    @property
    def beside_details(self) -> list[str]:
        """Return the patterns of a result's reward files, feedback and tables."""
        rewards = () if self.run.settings.unenforced else published.REWARDS
        return [
            f"{self.folder('publish')}/{name}" for name in (*rewards, published.FEEDBACK, *published.TABLES)
        ]

    def log(self, step: str) -> str:
        is_last = graph.STEPS[step] is publish.STEP
        return (
            f"{self._dataset}/{published.OWN_STEPS}/{{submission}}.log"
            if is_last
            else f"{self.folder(step)}.log"
        )

    def _jobs(self, wildcards: Any, step: str) -> Jobs:
        by_folder, dataset = (
            self.run.jobs(wildcards.task),
            self.run.results / wildcards.task / wildcards.dataset,
        )
        # Any submission will do for a shared step.
        name = wildcards.get("submission") or next(iter(by_folder)).name
        jobs = by_folder.get(dataset / name)
        if not (
            jobs and step in jobs and jobs[step].folder == absolute(self.folder(step).format(**wildcards))
        ):
            sys.exit("Error: the submission, the data or the settings changed during the run. Run it again.")
        return jobs

    def inputs(self, step: str) -> Callable[[Any], dict[str, list[str]]]:
        def by_need(wildcards: Any) -> dict[str, list[str]]:
            jobs = self._jobs(wildcards, step)
            return {need: self.run.outputs_of(jobs[need]) for need in jobs[step].inputs}

        return by_need

    def execute(self, step: str, wildcards: Any, inputs: Any, log: Any) -> None:
        """Run a step on the files that Snakemake gives its job."""
        job = self._jobs(wildcards, step)[step]
        folders = {
            need: absolute(paths[0]).parent if graph.STEPS[need].files else absolute(paths[0])
            for need, paths in inputs.items()
        }
        self.run.execute(dataclasses.replace(job, inputs=folders, log=absolute(log[0])))

    def _any_job(self, wildcards: Any) -> Job:
        return next(iter(self.run.jobs(wildcards.task).values()))["data"]

    def gpus(self, wildcards: Any) -> int:
        return int(self._any_job(wildcards).grading.options.gpu_choice is not None)

    def timed_threads(self, wildcards: Any) -> int:
        """Return the cores of a timed job, so that as many run at once as this host has slots."""
        slots = self._any_job(wildcards).grading.slots if self._workflow.local_exec else 1
        return max(1, int(self._workflow.cores) // slots)

    def memory_mb(self, wildcards: Any) -> int:
        """Return what a scheduler is asked for: room for the sandbox, and for the grader beside it."""
        return memory_to_ask_for(self._any_job(wildcards).grading.options.memory_bytes) >> 20

    def rewards(self, *tasks: str) -> Callable[[Any], list[str]]:
        """Return the input function of a target that grades every submission on these tasks."""
        return lambda _: [
            self.run.spelled(jobs["publish"].folder / published.DETAILS)
            for task in tasks
            for jobs in self.run.jobs(task).values()
        ]

    def leaderboard_inputs(self, wildcards: Any) -> list[str]:
        """Return the results that the leaderboard waits for.

        It also ranks earlier results, which Snakemake does not see, so it is always made again.
        """
        self.run.redo([str(self.results / published.LEADERBOARD[0])])
        self.run.print_outcome_at_exit()
        return self.rewards(*self.run.targets.rewarded_tasks)(wildcards)

    def write_leaderboard(self, log: Sequence[str] = ()) -> None:
        from searchgrade.report.leaderboard import write_leaderboard

        self.run.begin()
        with self.run.explaining():
            lines = write_leaderboard(self.run.results)
        for path in log:
            Path(path).write_text("".join(f"{line}\n" for line in lines))

    def rank_the_rest(self) -> None:
        """Write the leaderboard after a failure, so that one missing measurement spoils no other."""
        if "leaderboard" in self.run.targets.names:
            for name in published.LEADERBOARD:
                (self.results / name).unlink(missing_ok=True)
            with suppress(GradingError, OSError):
                self.write_leaderboard()

    def fetch(self) -> None:
        self.run.print_outcome_at_exit()
        with self.run.explaining():
            for task in self.run.targets.rewarded_tasks or task_names():
                workers.call("searchgrade.steps.fetch:fetch", self.run.gradings(task)[0])

    def calibrations(self, wildcards: Any) -> list[str]:
        tasks = self.run.targets.rewarded_tasks or task_names()
        datasets = dict.fromkeys(folder.parent for task in tasks for folder in self.run.jobs(task))
        return [self.run.spelled(dataset / published.CALIBRATION) for dataset in datasets]

    def _tuned(self, wildcards: Any) -> Job:
        jobs = self.run.jobs(wildcards.task).get(
            self.run.results / wildcards.task / wildcards.dataset / "tuned"
        )
        if not (jobs and jobs["publish"].grading.submission.is_bundled):
            sys.exit("Error: calibrate grades the bundled `tuned`. Pass --config submission=tuned.")
        return jobs["publish"]

    def result_of_tuned(self, wildcards: Any) -> str:
        return self.run.spelled(self._tuned(wildcards).folder / published.DETAILS)

    def calibrate(self, wildcards: Any, log: Any) -> None:
        self.run.begin()
        job = self._tuned(wildcards)
        with self.run.explaining():
            workers.call("searchgrade.report.calibrate:calibrate", job.grading, absolute(log[0]))
