"""One run of the workflow: its gradings, and keeping the results folder true while Snakemake works."""

import atexit
import os
import shlex
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from searchgrade import locks, submissions
from searchgrade.datasets.verified import Dataset
from searchgrade.errors import GradingError
from searchgrade.pipeline import job, published
from searchgrade.pipeline.grading import STEPS, Grading, dataset_folder, gradings_for
from searchgrade.report.summary import calibration_summary, summary
from searchgrade.sandbox.interpreter import OWN_PYTHON
from searchgrade.sandbox.leftovers import remove_leftovers
from searchgrade.settings import Settings, absolute, defaults
from searchgrade.tasks import NAMES


class Run:
    """Nothing is read or hashed until a target asks for a task."""

    def __init__(self, config: Mapping[str, Any], workflow: Any) -> None:
        self._config = {**defaults(), **config}
        self._overrides = config
        self._workflow = workflow
        self._gradings: dict[str, dict[str, Grading]] = {}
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

    @cached_property
    def settings(self) -> Settings:
        with self._failing_cleanly():
            return Settings.load(self._overrides)

    @property
    def _is_executing(self) -> bool:
        """Not a dry run, a report or a graph, and not a job that Snakemake started."""
        workflow = self._workflow
        return bool(workflow.executor_plugin and workflow.is_main_process and not workflow.dryrun)

    def gradings(self, task: str) -> dict[str, Grading]:
        if task not in self._gradings:
            with self._failing_cleanly():
                self._take_results_folder()
                found = gradings_for(task, self.settings)
                if self._is_executing:
                    self._retract_outdated(found)
                self._gradings[task] = {grading.submission.name: grading for grading in found if grading.keys}
        return self._gradings[task]

    def _take_results_folder(self) -> None:
        """In place of Snakemake's lock, which a killed run would leave behind."""
        if self._is_executing and not hasattr(self, "_lock"):
            self.results.mkdir(parents=True, exist_ok=True)
            self._lock = locks.acquire(self.results, f"another run that is writing to {self.results}")
            remove_leftovers(self._config["cgroup_parent"] and absolute(self._config["cgroup_parent"]))
            atexit.register(self._print_results)

    def _retract_outdated(self, gradings: list[Grading]) -> None:
        data, cache = gradings[0].table("data"), self.settings.cache
        if data.exists() and Dataset.load(data.parent).changed_file(cache):
            data.unlink()
        for grading in gradings:
            if copy := published.set_aside(grading.folder, grading.sources):
                self._notices.append(
                    f"{grading.folder} held a result from other folders. That is now in {copy}."
                )
            if not (data.exists() and published.is_current(grading.folder, grading.keys["reward"])):
                published.retract(grading.folder)
                if grading.submission.name == "tuned":
                    (grading.folder.parent / published.CALIBRATION).unlink(missing_ok=True)
            for log in self._logs(grading):
                log.unlink()

    def retract_scheduled(self) -> None:
        """For `onstart`: a reward that is to be made again must not outlast a step that then fails."""
        for scheduled in self._workflow.dag.needrun_jobs():
            if scheduled.name == "reward":
                published.retract(Path(scheduled.output[0]).parent)

    @property
    def calibrations(self) -> list[Path]:
        gradings = (next(iter(self.gradings(task).values())) for task in self.requested_tasks or NAMES)
        return [grading.folder.parent / published.CALIBRATION for grading in gradings]

    def retract_leaderboard(self) -> None:
        """It also ranks earlier results, which Snakemake does not see, so it is always made again."""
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
        """With a message instead of a traceback, and without the rewards that this run was to replace."""
        try:
            yield
        except (GradingError, OSError) as error:
            atexit.unregister(self._print_results)
            for task in self.requested_tasks if self._is_executing else ():
                with suppress(GradingError, OSError):
                    setting = self._config["submission"]
                    words = tuple(map(str, setting)) if isinstance(setting, list | tuple) else str(setting)
                    for submission in submissions.resolve(task, words or "tuned"):
                        published.retract(
                            dataset_folder(self.results, task, str(self._config["dataset"])) / submission.name
                        )
            sys.exit(f"Error: {job.explain(error)}")

    @staticmethod
    def _logs(grading: Grading) -> list[Path]:
        return [
            log
            for folder in (grading.folder.parent, grading.folder)
            for log in (folder / STEPS).glob("*.log")
        ]

    def _print_results(self) -> None:
        """At exit: Snakemake calls no handler when all is cached, and prints more after one."""
        for grading in (grading for gradings in self._gradings.values() for grading in gradings.values()):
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
