"""One run of the workflow: its gradings, and what must be done before its first job and after its last."""

import atexit
import gc
import json
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from searchgrade.errors import GradingError, explain
from searchgrade.results import history
from searchgrade.runner import workers
from searchgrade.sandbox.leftovers import remove_leftovers
from searchgrade.settings.general import Settings
from searchgrade.settings.loading import as_typed
from searchgrade.settings.task import absolute
from searchgrade.steps import graph, publish
from searchgrade.steps.refusals import require_named_things
from searchgrade.steps.spec import GradingSpec, gradings_for
from searchgrade.steps.step import Job
from searchgrade.store import locks
from searchgrade.tasks import general_settings, task_names
from searchgrade.workflow import console
from searchgrade.workflow.targets import Targets

Jobs = dict[str, Job]
"""The jobs of one grading, by step."""
_PACKED = "packed_for_jobs"


def _own_config(config: Mapping[str, Any], command_line: Any) -> dict[str, Any]:
    """Return the settings as they were typed, and have Snakemake hand them to its jobs as one plain word.

    It would otherwise quote them in a way that changes backslashes and quotes.
    """
    if _PACKED in config:
        return dict(json.loads(bytes.fromhex(config[_PACKED].removeprefix("x"))))
    typed = as_typed(config, command_line.config_args or ())
    if command_line.config_args:
        command_line.config_args = [f"{_PACKED}=x{json.dumps(typed, default=str).encode().hex()}"]
    return typed


def _handle_sigterm_in_a_thread() -> None:
    """Snakemake's handler takes a lock that the code which it interrupts may hold, and then waits forever."""
    handler = signal.getsignal(signal.SIGTERM)
    if callable(handler) and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, lambda *given: threading.Thread(target=handler, args=given).start())


class WorkflowRun:
    """Nothing is hashed until a target asks for a task, and nothing is changed until a job is to run."""

    def __init__(self, config: Mapping[str, Any], workflow: Any) -> None:
        self._workflow = workflow
        self._is_module = not workflow.modifier.is_main_snakefile()
        self._config = dict(config) if self._is_module else _own_config(config, workflow.config_settings)
        with self._failing_cleanly():
            self.settings: Settings = general_settings(self._config)
        self.results = self.settings.results
        if {"{", "}"} & set(str(self.results)):
            sys.exit(f"Error: Snakemake cannot write beneath a path with braces: {self.results}")
        self._jobs: dict[str, dict[Path, Jobs]] = {}
        self._wanted: list[Jobs] = []
        self._outdated: set[str] = set()
        self._beginning, self._has_begun, self._started_at = threading.Lock(), False, time.time()
        self.notices: list[str] = []
        self._causes: list[str] = []
        if not self._is_module:
            gc.freeze()  # the collector would walk all that Snakemake imports, again and again
            atexit.register(gc.freeze)
            console.quieten(
                lambda: self.is_executing and not workflow.output_settings.verbose, lambda: bool(self._causes)
            )

    @cached_property
    def targets(self) -> Targets:
        """Return the user's targets. A module has none of its own, and neither has a job on a cluster."""
        is_users = self._workflow.is_main_process and not self._is_module
        names = (self._workflow.dag_settings.targets or ["all"]) if is_users else ()
        return Targets(frozenset(names), self.settings)

    @property
    def is_executing(self) -> bool:
        """Say whether this is no dry run, report or graph, and no job that Snakemake has started."""
        workflow = self._workflow
        is_real = workflow.executor_plugin and not (workflow.dryrun or workflow.touch)
        return bool(is_real and workflow.is_main_process)

    def jobs(self, task: str) -> dict[Path, Jobs]:
        """Return the jobs of each of the task's gradings, by its result's folder."""
        if task not in self._jobs:
            with self._failing_cleanly():
                for name in [
                    one
                    for one in task_names()
                    if one in (task, *self.targets.tasks) and one not in self._jobs
                ]:
                    self._plan(name)
        return self._jobs[task]

    def gradings(self, task: str) -> list[GradingSpec]:
        return gradings_for(task, self._config)

    def _plan(self, task: str) -> None:
        if self.is_executing and self._workflow.local_exec:
            workers.start_one()
        gradings = self.gradings(task)
        require_named_things(wanted := self.targets.wanted(gradings))
        self._jobs[task] = {
            one.place.folder: {job.step.name: job for job in graph.jobs_of(one)} for one in gradings
        }
        self.print_outcome_at_exit()
        for jobs in (self._jobs[task][one.place.folder] for one in wanted):
            self._wanted.append(jobs)
            if self._workflow.is_main_process and not publish.current_folder(jobs["publish"]):
                # Snakemake deletes a job's old outputs, so `score` must go first and move an old result away.
                for job in jobs.values():
                    if job.step.name == "score" or not job.is_done():
                        self.redo(self.outputs_of(job))

    @cached_property
    def spelled_results(self) -> Path:
        """Return `results` as a target or the setting spells it, since Snakemake compares paths as text."""
        # Snakemake knows its targets only after the rules are declared, so the command line must tell.
        targets = (word for word in sys.argv[1:] if self.results in absolute(word).parents)
        spelling = next(targets, str(self._config.get("results", "")))
        return (
            self.results
            if os.path.isabs(os.path.expanduser(spelling))
            else Path(os.path.relpath(self.results))
        )

    def spelled(self, path: Path) -> str:
        """Return a path beneath `results` as the rules spell it."""
        return str(self.spelled_results / path.relative_to(self.results))

    def outputs_of(self, job: Job) -> list[str]:
        """Return a job's outputs, as its rule declares them."""
        return [self.spelled(job.folder / name) for name in job.step.files or ("",)]

    def redo(self, outputs: list[str]) -> None:
        """Have Snakemake make these files even if they exist. It cannot see that they are outdated."""
        self._outdated.update(outputs)
        self._workflow.dag.forcefiles.update(outputs)

    def begin(self) -> None:
        """Lock the results, and move aside those that this run is to replace. Later calls do nothing."""
        with self._beginning:
            if self._has_begun or not self.is_executing:
                return
            # In place of Snakemake's lock, which a killed run would leave behind.
            locks.acquire(locks.lock_in(self.results), f"another run that is writing to {self.results}")
            _handle_sigterm_in_a_thread()
            remove_leftovers(self.settings.cgroup_parent)
            dag, self._has_begun = self._workflow.dag, True
            scheduled = {str(path): one for one in dag.needrun_jobs() for path in one.output}
            for job in (job for jobs in self._wanted for job in jobs.values()):
                if not (found := scheduled.get(self.outputs_of(job)[0])):
                    continue
                if found.rule in dag.forcerules or (dag.forcefiles - self._outdated) & {*found.output}:
                    job.again.parent.mkdir(parents=True, exist_ok=True)
                    job.again.touch()
                if job.step is publish.STEP:
                    self.notices += history.make_way(job.grading.place)

    def execute(self, job: Job) -> None:
        """Run a job in a worker."""
        self.begin()
        if job.step.name == "score" and not self._workflow.is_main_process:
            history.make_way(job.grading.place)
        with self.explaining():
            described = job.step.name, job.grading, job.keys, job.inputs, job.folder, job.log
            workers.call("searchgrade.steps.graph:run_described", *described)

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Note that a failure has a message, which then takes the place of Snakemake's report."""
        try:
            yield
        except (GradingError, OSError) as error:
            self._causes.append(explain(error))
            raise

    @contextmanager
    def _failing_cleanly(self) -> Iterator[None]:
        """End the run with a message instead of a traceback."""
        try:
            yield
        except (GradingError, OSError) as error:
            atexit.unregister(self._print_outcome)
            sys.exit(f"Error: {explain(error)}")

    def print_outcome_at_exit(self) -> None:
        """Have the summary printed.

        Snakemake calls no handler when all is cached, so the summary waits for the exit.
        """
        if self.is_executing and not self._is_module:
            atexit.unregister(self._print_outcome)
            atexit.register(self._print_outcome)
            if self._workflow.local_exec:
                # This limit is for clusters. Its timers wake beside the clock, and delay the exit by 1 s.
                self._workflow.scheduling_settings.max_jobs_per_timespan = None

    def _print_outcome(self) -> None:
        limits = self._workflow.dag_settings
        told = console.print_gradings(self._wanted, self._started_at, bool(limits.until or limits.omit_from))
        console.print_reports(
            self.targets, {jobs["publish"].folder.parent for jobs in self._wanted}, self.notices
        )
        for cause in dict.fromkeys(self._causes).keys() - told:
            print(f"\nError: {cause}", file=sys.stderr)
