"""The registry of tasks. A package adds its `Task` to the entry point group searchgrade.tasks."""

import functools
from collections.abc import Mapping
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from searchgrade.errors import GradingError
from searchgrade.harness.task import Task
from searchgrade.settings.general import Settings
from searchgrade.settings.task import TaskSettings

__all__ = ["Task", "general_settings", "load_settings", "task_named", "task_names"]


@functools.cache
def _entry_points() -> dict[str, EntryPoint]:
    return {point.name: point for point in entry_points(group="searchgrade.tasks")}


def task_names() -> list[str]:
    if not _entry_points():
        raise GradingError("No task is installed. Install searchgrade again: make setup, or pip install .")
    return list(_entry_points())


@functools.cache
def task_named(name: str) -> Task[TaskSettings]:
    """Return a task. Shared code sees of its settings only what all tasks have."""
    if name not in task_names():
        raise GradingError(f"There is no task {name!r}. The tasks are: {', '.join(task_names())}.")
    task = _entry_points()[name].load()
    if not isinstance(task, Task) or task.name != name:
        raise GradingError(f"{_entry_points()[name].value} must be a searchgrade.tasks.Task named {name!r}.")
    return task


def general_settings(given: Mapping[str, Any]) -> Settings:
    settings = Settings.load({key: value for key, value in given.items() if key not in task_names()})
    if settings.task:
        task_named(settings.task)
    return settings


def load_settings(given: Mapping[str, Any], task: str) -> tuple[Settings, TaskSettings]:
    """Return the general settings and one task's. Those that are given for other tasks are checked too."""
    settings = general_settings(given)
    names = {task, *(name for name in task_names() if name in given)}
    options = {
        name: task_named(name).options(given.get(name, {}), settings.dataset) for name in sorted(names)
    }
    return settings, options[task]
