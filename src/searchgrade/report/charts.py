"""The geometry of the page's charts. The template draws them as SVG, and escapes every label."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from searchgrade.harness.scoring import CANDIDATE
from searchgrade.report.standing import Standing
from searchgrade.results.stored import StoredResult
from searchgrade.results.summary import shown

WIDTH, HEIGHT = 860, 260
LEFT, RIGHT, TOP, BOTTOM = 84, 24, 16, 44


@dataclass(frozen=True)
class Axis:
    title: str
    low: float
    high: float
    ticks: dict[float, str]
    logarithmic: bool = False

    def share(self, value: float) -> float:
        scale = math.log if self.logarithmic else float
        return (scale(value) - scale(self.low)) / (scale(self.high) - scale(self.low))


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    kind: str
    tip: str
    label: str = ""


@dataclass(frozen=True)
class Chart:
    x_axis: Axis
    y_axis: Axis
    points: list[Point]
    rules: dict[str, float]
    """Horizontal lines, by label."""

    def x(self, value: float) -> float:
        return round(LEFT + self.x_axis.share(value) * (WIDTH - LEFT - RIGHT), 1)

    def y(self, value: float) -> float:
        return round(HEIGHT - BOTTOM - self.y_axis.share(value) * (HEIGHT - TOP - BOTTOM), 1)


def _log_axis(name: str, values: Sequence[float]) -> Axis:
    low, high = min(values) / 1.6, max(values) * 1.6
    steps = (1, 2, 5) if high / low < 200 else (1,)
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    ticks = [step * 10.0**power for power in powers for step in steps]
    return Axis(
        name,
        low,
        high,
        {tick: shown(name, tick).replace(".00 ", " ") for tick in ticks if low <= tick <= high},
        True,
    )


def latency(result: StoredResult) -> Chart | None:
    """Return the chart of every timed call, round after round."""
    calls = [call for call in result.calls if call["round"]]
    if not calls:
        return None
    points, places = [], dict[int, list[int]]()
    for place, call in enumerate(calls):
        cold = result.has_a_call_for_each_query and call["round"] not in places
        places.setdefault(call["round"], []).append(place)
        kind = "lost" if call["reason"] else "reference" if call["role"] != CANDIDATE else "call"
        tip = f"{call['name']}: {shown('seconds', call['seconds'])} {call['message'] or ''}"
        points.append(Point(place, max(call["seconds"], 1e-4), f"{kind} cold" if cold else kind, tip))
    ticks = {
        sum(found) / len(found): f"round {number}"
        for number, found in list(places.items())[:: len(places) // 12 + 1]
    }
    rules = {label: result.details["settings"][name] for label, name in result.task.time_marks.items()}
    x_axis = Axis("calls, in order", -1, len(calls), ticks)
    return Chart(
        x_axis, _log_axis("seconds", [*(point.y for point in points), *rules.values()]), points, rules
    )


def quality_against_speed(board: Sequence[Standing]) -> Chart | None:
    quality, speed = board[0].result.task.headline
    points = [
        Point(
            metrics[speed],
            metrics[quality],
            "lost" if one.result.details["reason"] else "call",
            one.result.name,
            str(number),
        )
        for number, one in enumerate(board, 1)
        if {quality, speed} <= (metrics := one.result.details["metrics"]).keys()
    ]
    if not points:
        return None
    gates = [gate for one in board for gate in one.result.details["gates"] if gate["name"] == quality]
    rules = {"gate": gates[0]["bound"]} if gates else {}
    values = [*(point.y for point in points), *rules.values()]
    low, high = math.floor(min(values) * 20 - 0.5) / 20, min(1.0, math.ceil(max(values) * 20) / 20)
    low = max(0.0, low)
    high = max(high, low + 0.05)
    ticks = {tick: f"{tick:.3g}" for tick in (low + (high - low) * step / 5 for step in range(6))}
    pad = (high - low) * 0.08
    return Chart(
        _log_axis(speed, [point.x for point in points]),
        Axis(quality, low - pad, high + pad, ticks),
        points,
        rules,
    )
