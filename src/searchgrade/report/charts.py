"""What each chart shows, with its ticks and limits. templates/charts.js hands that to Vega-Lite."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from searchgrade.harness.scoring import CANDIDATE
from searchgrade.report.standing import Standing
from searchgrade.results.figures import label, shown
from searchgrade.results.stored import StoredResult

Chart = dict[str, Any]

_LEAST_SECONDS = 1e-4
_FARTHEST_TIMEOUT = 100
"""A timeout of more than this many times the slowest call would flatten the chart, so it is only named."""


def _axis(title: str, name: str, ticks: Sequence[float], limits: Mapping[str, float], is_log: bool) -> Chart:
    return {
        "title": f"{title} (log scale)" if is_log else title,
        "log": is_log,
        "ticks": [[tick, shown(name, tick)] for tick in ticks],
        "limits": [
            {"value": value, "text": f"{what}: {shown(name, value)}"} for what, value in limits.items()
        ],
    }


def _log_axis(title: str, name: str, values: Sequence[float], limits: Mapping[str, float]) -> Chart:
    """Return an axis with a few round ticks, of which the first and the last lie beyond all that it shows."""
    limits = {what: value for what, value in limits.items() if value > 0}
    low, high = min(*values, *limits.values(), math.inf) / 1.05, max(*values, *limits.values(), 0) * 1.05
    first, last = math.floor(math.log10(low)), math.ceil(math.log10(high))
    if high / low < 15:
        ticks = [step * 10.0**power for power in range(first, last + 1) for step in (1, 2, 5)]
    else:
        stride = -(-(last - first) // 4)
        ticks = [10.0**power for power in range(first, last + stride, stride)]
    start, end = max(tick for tick in ticks if tick <= low), min(tick for tick in ticks if tick >= high)
    return _axis(title, name, [tick for tick in ticks if start <= tick <= end], limits, is_log=True)


def _share_axis(title: str, values: Sequence[float], limits: Mapping[str, float]) -> Chart:
    low, high = min(*values, *limits.values(), 1), max(*values, *limits.values(), 0)
    step = next(step for step in (0.01, 0.05, 0.1, 0.25) if high - low <= 3 * step or step == 0.25)
    first = max(0, math.ceil(low / step - 1e-9) - 1)
    last = min(round(1 / step), math.floor(high / step + 1e-9) + 1)
    return _axis(
        title, "", [round(count * step, 2) for count in range(first, last + 1)], limits, is_log=False
    )


def _limits(result: StoredResult, settings_by_label: Mapping[str, str]) -> dict[str, float]:
    return {what: result.details["settings"][name] for what, name in settings_by_label.items()}


def calls(result: StoredResult) -> Chart | None:
    """Return the chart of every timed call, round after round."""
    if not (timed := [call for call in result.calls if call["round"]]):
        return None
    points, starts = list[list[Any]](), dict[int, int]()
    for place, call in enumerate(timed):
        is_cold = starts.setdefault(call["round"], place) == place and result.has_a_call_for_each_query
        kind = (
            "failed"
            if call["reason"]
            else "reference"
            if call["role"] != CANDIDATE
            else "cold"
            if is_cold
            else "call"
        )
        points.append([float(f"{max(call['seconds'], _LEAST_SECONDS):.4g}"), kind, call["name"]])
    seconds, limits = [call[0] for call in points], _limits(result, result.task.time_marks)
    if (timeout := result.details["settings"]["timeout_seconds"]) <= _FARTHEST_TIMEOUT * max(seconds):
        limits["Timeout"] = timeout
    rounds = [[place, str(number)] for number, place in starts.items()][:: len(starts) // 10 + 1]
    return {
        "points": points,
        "rounds": rounds,
        "axis": _log_axis("Time of a call", "seconds", seconds, limits),
    }


def overview(board: Sequence[Standing]) -> list[Chart]:
    """Return a chart of quality and one of speed. Each submission has a row, so no labels collide."""
    first, charts = board[0].result, []
    quality, speed = headline(board)
    for name in (quality, speed):
        shown_results = [one for one in board if one.result.details["metrics"].get(name) is not None]
        rows = [
            {
                "row": number,
                "name": f"{one.rank}. {one.result.name}" if one.rank else one.result.name,
                "value": (value := one.result.details["metrics"][name]),
                "text": shown(name, value),
                "kind": "failed" if one.result.details["reason"] else "call",
            }
            for number, one in enumerate(shown_results)
        ]
        gates = [
            gate["bound"] for one in board for gate in one.result.details["gates"] if gate["name"] == name
        ]
        title, limits = label(first.task, name), {"Gate": gates[0]} if gates else {}
        if values := [row["value"] for row in rows]:
            axis = (
                _share_axis(title, values, limits)
                if name == quality
                else _log_axis(title, name, values, limits | _limits(first, first.task.speed_marks))
            )
            charts.append({"rows": rows, "axis": axis})
    return charts


def headline(board: Sequence[Standing]) -> tuple[str, str]:
    """Return the metrics of quality and of speed. Without a reference, speed is the time itself."""
    quality, speed = board[0].result.task.headline
    known = {name for one in board for name in one.result.details["metrics"]}
    return quality, "seconds" if speed not in known and "seconds" in known else speed
