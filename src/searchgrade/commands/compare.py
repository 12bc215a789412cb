"""`searchgrade compare`: how a second result differs from a first."""

import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path

from searchgrade.errors import GradingError, printable
from searchgrade.report import comparison
from searchgrade.results.figures import label, shown
from searchgrade.results.history import HISTORY
from searchgrade.results.published import DETAILS
from searchgrade.results.stored import StoredResult
from searchgrade.settings.task import absolute

_SHOWN_QUERIES = 20


def _load(path: Path) -> StoredResult:
    """Return the result in a folder or, if that is a submission's history, the latest there."""
    folder = absolute(path.parent if path.name == DETAILS else path)
    if folder.parent.name != HISTORY:
        return StoredResult.load(folder)
    if not (earlier := [StoredResult.load(file.parent) for file in folder.glob(f"*/{DETAILS}")]):
        raise GradingError(f"{folder.name} has no earlier result in {folder}. Name a second result.")
    return max(earlier, key=lambda result: (result.details["finished"], len(result.name), result.name))


def _table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows)


def _signed(name: str, value: float) -> str:
    return f"{'+' if value > 0 else ''}{shown(name, value)}"


def _row(result: StoredResult, one: comparison.Difference) -> list[str]:
    name, interval = one.metric, ""
    change = "-" if one.first is None or one.second is None else _signed(name, one.second - one.first)
    if one.interval:
        low, high = one.interval
        interval = f"{_signed(name, low)} to {_signed(name, high)}{'  *' if low > 0 or high < 0 else ''}"
    return [label(result.task, name), shown(name, one.first), shown(name, one.second), change, interval]


def main(first: Path, second: Path | None, as_json: bool) -> int:
    new = _load(second or first)
    old = _load(first if second else new.folder.parent / HISTORY / new.name)
    other_conditions = comparison.require_comparable(old, new)
    differences, changed = comparison.differences(old, new), comparison.changed_queries(old, new)
    if as_json:
        parts = {"first": str(old.folder), "second": str(new.folder), "other_conditions": other_conditions}
        print(
            json.dumps(
                parts | {"metrics": differences, "changed_queries": changed}, default=dataclasses.asdict
            )
        )
        return 0
    lines = [
        f"{letter}: {one.folder}\n   {one.details['message']}" for letter, one in (("A", old), ("B", new))
    ]
    lines += [f"They also differ in: {', '.join(other_conditions)}."] if other_conditions else []
    lines += ["", _table([["", "A", "B", "B - A", "95% interval"], *(_row(new, one) for one in differences)])]
    lines.append("A * marks an interval that leaves out 0. A figure that was measured once has none.")
    better, worse = (
        {one.query_id for one in changed if sign * (one.second - one.first) > 0} for sign in (1, -1)
    )
    if old.per_query.query_ids and new.per_query.query_ids:
        lines.append(
            f"\nOf {len(new.per_query.query_ids):,} queries, {len(better):,} got better "
            f"and {len(worse):,} worse."
        )
    if changed:
        rows = [
            [one.query_id, label(new.task, one.metric), f"{one.first:.3g}", f"{one.second:.3g}"]
            for one in changed
        ]
        lines.append(_table([["query", "metric", "A", "B"], *rows[:_SHOWN_QUERIES]]))
    if len(changed) > _SHOWN_QUERIES:
        lines.append(f"Those are the largest of {len(changed):,} changes. --json gives all.")
    print(printable("\n".join(lines)))
    return 0
