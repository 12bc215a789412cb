"""What a task tells the authors of submissions, besides the statement.md in its package."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from searchgrade.settings.task import TaskSettings

_PLAIN_ADVICE = {
    "quality": "Look at the public queries that it gets wrong.",
    "speed": "Profile run.sh with its start-up, and move work into the build.",
}


@dataclass(frozen=True)
class Briefing[S: TaskSettings]:
    """The parts of a handout and of the feedback that differ between tasks."""

    start: str | None = None
    """The bundled submission that authors start from, if that is not the baseline."""
    advice: Mapping[str, str] = field(default_factory=lambda: _PLAIN_ADVICE)
    """What to try after a loss of `quality`, and after one of `speed`."""
    least_quality: Callable[[S], Mapping[str, float | None]] = lambda options: {}
    """Returns the gate on each quality metric that has one."""
    must_repeat: bool = False
    """Whether two runs must give the same bytes."""
