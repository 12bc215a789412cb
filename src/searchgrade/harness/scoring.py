"""What a task's `score` is given and gives back."""

import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import numpy as np

from searchgrade.errors import Reason

CANDIDATE = "candidate"
"""The role of the submission that is graded. A reference's role is its name."""
UNTIMED = 0
"""The round of calls whose time does not count."""

# Far below any difference that data can make, and far above the rounding of a mean or a ratio.
_ROUNDING = 1e-12

type Figures = float | np.ndarray
"""One figure, or one for each resampling."""


def keeps(value: Figures, comparison: Literal[">=", "<="], bound: Figures) -> np.ndarray:
    """Say whether a figure keeps a bound, or of each in an array whether it does."""
    return np.asarray((value - bound if comparison == ">=" else bound - value) >= -_ROUNDING)


@dataclass(frozen=True)
class Gate:
    """A bound that a figure must keep, or the reward is 0."""

    name: str
    value: float
    comparison: Literal[">=", "<="]
    bound: float
    reason: Reason = Reason.QUALITY_GATE
    detail: str = ""
    label: str = ""
    """What a sentence calls the figure, if not by its name."""

    @property
    def margin(self) -> float:
        return self.value - self.bound if self.comparison == ">=" else self.bound - self.value

    @property
    def passed(self) -> bool:
        return bool(keeps(self.value, self.comparison, self.bound))

    @property
    def loss(self) -> Loss:
        need = f"the gate needs {'at least' if self.comparison == '>=' else 'at most'}"
        kind: Literal["quality", "speed"] = "quality" if self.reason is Reason.QUALITY_GATE else "speed"
        return Loss.of(kind, self.label or self.name, self.value, self.bound, need)

    @property
    def message(self) -> str:
        return f"{self.loss.sentence} {self.detail}".strip()


@dataclass(frozen=True)
class Loss:
    """What cost a submission most of the reward that it missed."""

    kind: Literal["quality", "speed"]
    closeness: float
    """From 0 to 1: how near its figure came to the bound."""
    sentence: str
    """It has the figure and the bound. An author may see it, so it holds nothing that a submission wrote."""

    @classmethod
    def of(
        cls,
        kind: Literal["quality", "speed"],
        label: str,
        value: float,
        bound: float,
        need: str,
        unit: str = "",
    ) -> Self:
        """Return the loss of a figure that is on the wrong side of a bound. `need` leads up to the bound."""
        digits = next((count for count in range(3, 7) if f"{value:.{count}g}" != f"{bound:.{count}g}"), 3)
        sentence = f"{label} is {value:.{digits}g}{unit}, and {need} {bound:.{digits}g}{unit}."
        return cls(kind, min(value, bound) / (max(value, bound) or 1), sentence)


@dataclass(frozen=True)
class Score:
    """A reward, with the figures and the gates behind it."""

    reward: float = 0.0
    metrics: dict[str, float] = field(default_factory=dict)
    gates: Sequence[Gate] = ()
    loss: Loss | None = None
    """What cost the reward. If this is left out, the gate that was missed by most is taken."""
    notes: Sequence[str] = ()
    """What the summary should add."""

    def main_loss(self) -> Loss | None:
        failed = (gate.loss for gate in self.gates if not gate.passed)
        return self.loss or min(failed, key=lambda loss: (loss.kind == "speed", loss.closeness), default=None)


@dataclass(frozen=True)
class Measured:
    """The calls and the mean quality of each round. After a fault or a certain 0, rounds may be missing."""

    calls: Mapping[int, Sequence[Mapping[str, Any]]]
    """By round. Round 0 holds the calls whose time does not count."""
    means: Sequence[Mapping[str, Any]]
    queries: int

    def by_round(self, role: str, name: str) -> dict[int, float]:
        return {
            row["round"]: row["value"] for row in self.means if (row["role"], row["name"]) == (role, name)
        }

    def timed(self, role: str) -> list[float]:
        """Return the durations of whole rounds that were answered validly."""
        calls = (call for number, calls in self.calls.items() if number for call in calls)
        return [call["seconds"] for call in calls if call["role"] == role and not call["reason"]]

    def median_seconds(self, role: str) -> float | None:
        return statistics.median(seconds) if (seconds := self.timed(role)) else None


@dataclass(frozen=True)
class Resamples:
    """Many drawings, with replacement, of a result's queries and rounds. Each array has a row for each."""

    seconds: Callable[[str], np.ndarray]
    """Takes a role, and gives the durations of its calls by drawing, round and call."""
    quality: Callable[[str, str], np.ndarray]
    """Takes a role and a metric, and gives its mean by drawing and round."""

    def median_seconds(self, role: str) -> np.ndarray:
        return np.asarray(np.median(self.seconds(role)[:, :, 0], axis=1))


def p95(seconds: Sequence[float] | np.ndarray, cap_seconds: float) -> np.ndarray:
    """Return the P95 along the last axis, by nearest rank: the 19th of 20."""
    ordered = np.sort(seconds)
    return np.asarray(np.minimum(ordered[..., -(-95 * ordered.shape[-1] // 100) - 1], cap_seconds))


def gated(credit: Figures, gates: Sequence[Gate]) -> float:
    """Return the credit if every gate is passed, and else 0."""
    return float(credit) if all(gate.passed for gate in gates) else 0.0
