"""One run of the workflow: its gradings, and keeping the results folder true while Snakemake works."""

import atexit
import os
import shlex
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from searchgrade import locks
from searchgrade.errors import GradingError
from searchgrade.pipeline import history, job, published, start
from searchgrade.pipeline.grading import Grading, gradings_for
from searchgrade.report.summary import calibration_summary, summary
from searchgrade.sandbox.interpreter import OWN_PYTHON
from searchgrade.sandbox.leftovers import remove_leftovers
from searchgrade.settings import Settings, absolute, as_typed, defaults
from searchgrade.tasks import NAMES


class Run:
    """Nothing is read or hashed until a target asks for a task."""

    def __init__(self, config: Mapping[str, Any], workflow: Any) -> None:
        self._overrides = as_typed(config, workflow.config_settings.config_args or ())
        self._config = {**defaults(), **self._overrides}
        self._workflow = workflow
        self._gradings: dict[str, dict[str, Grading]] = {}
        self._started: list[Grading] = []
        self._notices: list[str] = []
        self.results = absolute(self._config["results"])
        if {"{", "}"} & set(str(self.results)):
            sys.exit(f"Error: Snakemake cannot write beneath a path with braces: {self.results}")
        os.environ[job.PARENT_VARIABLE] = str(os.getpid())
        if not sys.stderr.isatty():  # in a log, each redrawing of a progress bar stays
            os.environ.setdefault("TQDM_MININTERVAL", "20")
        sys.executable = shlex.quote(OWN_PYTHON)  # `script:` puts it into a shell command as it is

    @property
    def _targets(self) -> set[str]:
        return set(self._workflow.dag_settings.targets) or {"all"}

    @property
    def requested_tasks(self) -> list[str]:
        """Those whose reward is a target of this run, or that the `task` setting names."""
        return [
            task
            for task in NAMES
            if self._targets & {"all", f"reward_{task}"} or self._config["task"] == task
        ]

    @property
    def reward_files(self) -> tuple[str, ...]:
        return () if self.settings.unenforced else published.REWARDS

    @cached_property
    def settings(self) -> Settings:
        with self._failing_cleanly():
            return Settings.load(self._overrides)

    @property
    def _is_executing(self) -> bool:
        """Not a dry run, a report or a graph, and not a job that Snakemake started."""
        workflow = self._workflow
        is_real = workflow.executor_plugin and not (workflow.dryrun or workflow.touch)
        return bool(is_real and workflow.is_main_process)

    def gradings(self, task: str) -> dict[str, Grading]:
        if task not in self._gradings:
            with self._failing_cleanly():
                # Nothing is touched until all that the command asks for has been accepted.
                tasks = [name for name in NAMES if name in (task, *self._targeted_tasks)]
                found = {
                    name: gradings_for(name, self.settings) for name in tasks if name not in self._gradings
                }
                wanted = [self._wanted(name, gradings) for name, gradings in found.items()]
                for gradings in wanted:
                    start.require_named_things(gradings)
                self._take_results_folder()
                for gradings in wanted if self._is_executing else ():
                    self._notices += start.make_way(gradings)
                    self._started += gradings
                    for log in (log for grading in gradings for log in self._logs(grading)):
                        log.unlink(missing_ok=True)
                for name, gradings in found.items():
                    self._gradings[name] = {one.submission.name: one for one in gradings if one.keys}
        return self._gradings[task]

    @property
    def _file_targets(self) -> list[tuple[str, ...]]:
        """Return the targets that lie in a task's folder, each as the parts of its path from there on."""
        paths = [absolute(target) for target in self._targets]
        found = [path.relative_to(self.results).parts for path in paths if self.results in path.parents]
        return [parts for parts in found if parts[0] in NAMES and len(parts) > 2]

    @property
    def _targeted_tasks(self) -> list[str]:
        by_rule = self.requested_tasks or (NAMES if "calibrate" in self._targets else ())
        return [*by_rule, *(parts[0] for parts in self._file_targets)]

    def _wanted(self, task: str, gradings: list[Grading]) -> list[Grading]:
        """Return the gradings that the targets ask for. A target that the settings do not give is refused."""
        if misplaced := [
            target for target in self._targets if "=" in target and "/" not in target.split("=")[0]
        ]:
            raise GradingError(f"{misplaced[0]} is no target. Put --config before the settings.")
        named = {self.results.joinpath(*parts[:3]) for parts in self._file_targets if parts[0] == task}
        shared = {gradings[0].folder.parent / name for name in (published.STEPS, published.CALIBRATION)}
        if foreign := named - shared - {grading.folder for grading in gradings}:
            raise GradingError(
                f"These settings give results such as {gradings[0].folder}, and not {foreign.pop()}. "
                "Name its `dataset` and `submission` with --config."
            )
        if not named or named & shared or task in self.requested_tasks:
            return gradings
        return [grading for grading in gradings if grading.folder in named]

    def _take_results_folder(self) -> None:
        """In place of Snakemake's lock, which a killed run would leave behind."""
        if self._is_executing and not hasattr(self, "_lock"):
            self.results.mkdir(parents=True, exist_ok=True)
            self._lock = locks.acquire(self.results, f"another run that is writing to {self.results}")
            remove_leftovers(self.settings.cgroup_parent)
            atexit.register(self._print_results)

    def retract_scheduled(self) -> None:
        """For `onstart`: a reward that is to be made again must not outlast a step that then fails."""
        for scheduled in self._workflow.dag.needrun_jobs():
            if scheduled.name == "reward" and self._is_executing:
                history.retire(Path(scheduled.output[0]).parent)

    @property
    def calibrations(self) -> list[Path]:
        gradings = (next(iter(self.gradings(task).values())) for task in self.requested_tasks or NAMES)
        return [grading.folder.parent / published.CALIBRATION for grading in gradings]

    def retract_leaderboard(self) -> None:
        """It also ranks earlier results, which Snakemake does not see, so it is always made again."""
        for task in self.requested_tasks:
            self.gradings(task)
        with self._failing_cleanly():
            self._take_results_folder()
        for name in published.LEADERBOARD if self._is_executing else ():
            (self.results / name).unlink(missing_ok=True)

    def rank_the_rest(self) -> None:
        """For `onerror`: a submission with no measurement does not cost the others their leaderboard."""
        from searchgrade.report.leaderboard import write_leaderboard

        if "leaderboard" in self._targets:
            try:
                write_leaderboard(self.results)
            except (GradingError, OSError) as error:
                self._notices.append(job.explain(error))

    @contextmanager
    def _failing_cleanly(self) -> Iterator[None]:
        """End the run with a message instead of a traceback."""
        try:
            yield
        except (GradingError, OSError) as error:
            atexit.unregister(self._print_results)
            sys.exit(f"Error: {job.explain(error)}")

    @staticmethod
    def _logs(grading: Grading) -> list[Path]:
        folders = (grading.folder.parent / published.STEPS, grading.steps_folder)
        return [log for folder in folders for log in folder.glob("*.log")]

    def _print_results(self) -> None:
        """At exit: Snakemake calls no handler when all is cached, and prints more after one."""
        for grading in self._started:
            if published.is_current(grading.folder, grading.keys["reward"]):
                print(f"\n{summary(grading.folder)}")
            else:
                causes = dict.fromkeys(filter(None, (log.read_text() for log in self._logs(grading))))
                title = f"{grading.task.name} / {grading.folder.parent.name} / {grading.submission.name}"
                limited = self._workflow.dag_settings.until or self._workflow.dag_settings.omit_from
                outcome = "no reward yet" if limited and not causes else "no measurement, and no reward"
                print(f"\n{title}: {outcome}", *causes, sep="\n", file=sys.stderr)
        for path in self.calibrations if "calibrate" in self._targets else ():
            if path.exists():
                print(f"\n{calibration_summary(path)}")
        if "leaderboard" in self._targets and (page := self.results / published.LEADERBOARD[0]).exists():
            print(f"\nleaderboard: {page}")
        for notice in self._notices:
            print(f"\nNote: {notice}")
