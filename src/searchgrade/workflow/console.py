"""What a run of the workflow prints. Snakemake's own account of it is in .snakemake/log."""

import logging
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from searchgrade.results import published
from searchgrade.results.summary import calibration_summary, summary
from searchgrade.steps import graph
from searchgrade.steps.step import Job
from searchgrade.workflow.targets import Targets


def quieten(is_wanted: Callable[[], bool], has_explained_a_failure: Callable[[], bool]) -> None:
    """Keep Snakemake's notes off the terminal, and also its errors once ours has named their cause."""

    def shows(record: logging.LogRecord) -> bool:
        return not is_wanted() or (record.levelno >= logging.WARNING and not has_explained_a_failure())

    for handler in logging.getLogger("snakemake.logging").handlers:
        if handler.name == "DefaultStreamHandler":
            handler.addFilter(shows)


def _causes(jobs: Iterable[Job], since: float) -> list[str]:
    """Return why jobs failed in this run. Their logs tell, also of those that ran on other nodes."""
    causes = []
    for job in jobs:
        with suppress(OSError):
            if job.log.stat().st_mtime >= since:
                causes += job.log.read_text(errors="replace").split(graph.ERROR, 1)[1:]
    return [cause.strip() for cause in causes]


def print_gradings(gradings: Sequence[Mapping[str, Job]], since: float, was_limited: bool) -> set[str]:
    """Print each grading's summary, or why it has none. Returns the causes that were told."""
    told: set[str] = set()
    for jobs in gradings:
        last = jobs["publish"]
        if published.is_current(last.folder, last.keys["score"]):
            print(f"\n{summary(last.folder)}")
        else:
            told.update(causes := _causes(jobs.values(), since))
            outcome = "no reward yet" if was_limited and not causes else "no measurement, and no reward"
            print(f"\n{last.grading.title}: {outcome}", *causes, sep="\n", file=sys.stderr)
    return told


def print_reports(targets: Targets, dataset_folders: Iterable[Path], notices: Iterable[str]) -> None:
    for path in (folder / published.CALIBRATION for folder in sorted(dataset_folders)):
        if "calibrate" in targets.names and path.exists():
            print(f"\n{calibration_summary(path)}")
    if (
        "leaderboard" in targets.names
        and (page := targets.settings.results / published.LEADERBOARD[0]).exists()
    ):
        print(f"\nleaderboard: {page}")
    for notice in notices:
        print(f"\nNote: {notice}")
