"""What a task's `score` is given and gives back."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from searchgrade.errors import Reason

# Far below any difference that data can make, and far above the rounding of a mean or a ratio.
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Gate:
    name: str
    value: float
    comparison: Literal[">=", "<="]
    bound: float
    reason: Reason = Reason.QUALITY_GATE
    detail: str = ""

    @property
    def margin(self) -> float:
        return self.value - self.bound if self.comparison == ">=" else self.bound - self.value

    @property
    def passed(self) -> bool:
        return self.margin >= -_ROUNDING

    @property
    def message(self) -> str:
        side = "at least" if self.comparison == ">=" else "at most"
        return f"{self.name} is {self.value:.6g}, and must be {side} {self.bound:g}. {self.detail}".strip()


@dataclass(frozen=True)
class Score:
    reward: float = 0.0
    metrics: dict[str, float] = field(default_factory=dict)
    gates: Sequence[Gate] = ()


@dataclass(frozen=True)
class Measured:
    """A rejected submission may have been stopped early, so any round may be missing."""

    calls: Mapping[int, Sequence[Mapping[str, Any]]]
    """By round. Round 0 holds the calls whose time does not count."""
    means: Sequence[Mapping[str, Any]]
    queries: int

    def by_round(self, role: str, name: str) -> dict[int, float]:
        return {
            row["round"]: row["value"] for row in self.means if (row["role"], row["name"]) == (role, name)
        }

    def timed(self, role: str) -> list[float]:
        """The durations of whole rounds that were answered validly."""
        calls = (call for number, calls in self.calls.items() if number for call in calls)
        return [call["seconds"] for call in calls if call["role"] == role and not call["reason"]]

    def median_seconds(self, role: str) -> float | None:
        return statistics.median(seconds) if (seconds := self.timed(role)) else None


def clip(value: float) -> float:
    return min(1.0, max(0.0, value))


def gated(credit: float, gates: Sequence[Gate]) -> float:
    return credit if all(gate.passed for gate in gates) else 0.0
