"""Figures as people read them: with a plain label, and in a fitting unit."""

from collections.abc import Mapping
from typing import Any

from searchgrade.harness.task import Task

_LABELS = {
    "seconds": "Time",
    "median_seconds": "Median time",
    "p95_seconds": "P95 time",
    "cold_start_seconds": "Cold start",
    "build_seconds": "Build time",
    "index_bytes": "Index size",
    "peak_memory_bytes": "Peak memory",
    "overlap_at_10": "Share of the reference's top 10",
    "overlap_at_100": "Share of the reference's top 100",
}


def label(task: Task[Any], name: str) -> str:
    return task.labels.get(name) or _LABELS.get(name) or name.replace("_", " ").capitalize()


def shown(name: str, value: float | None) -> str:
    """Return a figure in the unit that its name ends with."""
    if value is None:
        return "-"
    if name.endswith("seconds"):
        return f"{value * 1000:.3g} ms" if abs(value) < 0.9995 else f"{float(f'{value:.3g}'):,g} s"
    if name.endswith("bytes"):
        units = ((30, "GiB"), (20, "MiB"), (10, "KiB"))
        return next(
            (f"{value / 2**bits:,.1f} {unit}" for bits, unit in units if abs(value) >= 2**bits),
            f"{value:g} bytes",
        )
    return f"{value:.4g}{'x' if name.endswith('speedup') else ''}"


def settings_text(settings: Mapping[str, Any], prefix: str = "") -> str:
    """Return settings as `name=value`. Of a group such as a model, only what is set is named."""
    return ", ".join(
        settings_text(value, f"{prefix}{name}.")
        if isinstance(value, Mapping)
        else f"{prefix}{name}={' '.join(str(value).splitlines())}"
        for name, value in settings.items()
        if not prefix or (value and value != "auto")
    )
