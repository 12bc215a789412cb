"""One package for each task: its declaration, its `protocol` (measuring) and its `score` (pure functions)."""

import importlib
from dataclasses import dataclass
from types import ModuleType

NAMES = ("dense", "sparse", "alignment")
CANDIDATE = "candidate"
DATA = "/task/data"
INDEX = "/task/index"


@dataclass(frozen=True)
class Task:
    name: str
    app: str
    build_arguments: tuple[str, ...]
    """Those before --index-dir."""
    measures: dict[str, str]
    """Each quality metric's name in ir_measures."""
    headline: tuple[str, str]
    """The metrics of quality and of speed that reports lead with."""
    rules: str
    """What the integrity judge is told of the task."""
    bundled: tuple[str, ...]
    """The names of our own submissions."""
    build_is_optional: bool = False
    serves: bool = False
    """Whether a service may outlive a call, with the index in writable memory. Each round is then a job."""
    baseline: str | None = None
    """The bundled submission whose index is built once for all candidates."""
    references: tuple[str, ...] = ()
    python_only: bool = False
    """One process, one thread, and nothing compiled."""

    def module(self, part: str) -> ModuleType:
        return importlib.import_module(f"{__name__}.{self.name}.{part}")


def task_named(name: str) -> Task:
    task: Task = importlib.import_module(f"{__name__}.{name}").TASK
    return task
