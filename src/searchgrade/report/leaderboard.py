"""Ranking every result in a folder, each only against those that it can be compared with."""

import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from searchgrade import tables
from searchgrade.digests import digest_of
from searchgrade.errors import GradingError
from searchgrade.files import write_atomically
from searchgrade.pipeline.published import DETAILS, TABLES, require_whole
from searchgrade.report import uncertainty
from searchgrade.report.page import render
from searchgrade.report.result import Result
from searchgrade.report.standing import Standing
from searchgrade.text import printable

Rated = tuple[Result, Any]
"""A result with its resampled rewards, or with None if it has no reward."""


def _conditions(result: Result) -> str:
    details = result.details
    digests = [details["digests"][name] for name in ("data", "settings", "python", "grader")]
    return digest_of(details["task"], details["dataset"]["split"], details["reward"] is None, digests)[:8]


def _rank(rated: list[Rated]) -> list[Standing]:
    if rated[0][1] is None:
        return [Standing(result, None, None, []) for result, _ in rated]
    results, samples = zip(*sorted(rated, key=lambda one: -one[0].details["reward"]), strict=True)
    return [
        Standing(
            result,
            rank=1 + sum(other.details["reward"] > result.details["reward"] for other in results),
            interval=uncertainty.interval(own),
            tied_with=[
                other.name
                for other, theirs in zip(results, samples, strict=True)
                if other is not result and not uncertainty.can_tell_apart(own, theirs)
            ],
        )
        for result, own in zip(results, samples, strict=True)
    ]


def _row(group: str, standing: Standing) -> dict[str, Any]:
    details, (low, high) = standing.result.details, standing.interval or (None, None)
    return {
        "group": group,
        "task": details["task"],
        "dataset": details["dataset"]["name"],
        "origin": details["dataset"]["origin"],
        "split": details["dataset"]["split"],
        "rank": standing.rank,
        "submission": standing.result.name,
        "reward": details["reward"],
        "reward_low": low,
        "reward_high": high,
        "cannot_be_told_from": ", ".join(standing.tied_with),
        "integrity": details["integrity"]["verdict"],
        "disturbed": bool(details["disturbances"]),
        **{key: details[key] for key in ("status", "reason", "message")},
        **details["metrics"],
    }


def _as_spreadsheet_text(value: Any) -> Any:
    """A spreadsheet runs a cell that starts like a formula."""
    return (
        f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value
    )


def _read_all(results: Path) -> tuple[dict[str, list[Rated]], list[str]]:
    """Return the results by their conditions, and for each that cannot be read, the reason."""
    groups, unread = defaultdict(list), []
    files = (file for name in (DETAILS, *TABLES) for file in results.glob(f"*/*/[!.]*/{name}"))
    for folder in sorted({file.parent for file in files}):
        try:
            result = Result.load(folder)
            require_whole(folder, result.details)
            samples = None if result.details["reward"] is None else uncertainty.resampled_rewards(result)
            groups[_conditions(result)].append((result, samples))
        except (GradingError, OSError, LookupError, TypeError, ValueError) as error:
            cause = error if isinstance(error, GradingError) else f"It is damaged ({error!r})."
            unread.append(f"{folder.relative_to(results)} is not ranked. {cause}")
    return groups, unread


def write_leaderboard(results: Path) -> None:
    groups, unread = _read_all(results)
    for line in unread:
        print(printable(line), file=sys.stderr)
    if not groups:
        raise GradingError(
            f"{results} holds no result. Name what to grade first: leaderboard --config task=dense"
        )
    boards = {group: _rank(members) for group, members in groups.items()}
    frame = pd.DataFrame([_row(group, standing) for group, board in boards.items() for standing in board])
    frame = frame.astype({"rank": "Int64"})
    table = pa.Table.from_pandas(frame, preserve_index=False)
    tables.write_parts(results / "leaderboard.parquet", table.schema, [table])
    text = frame.astype(object).map(_as_spreadsheet_text).astype({"rank": "Int64"}).to_csv(index=False)
    write_atomically(results / "leaderboard.csv", text.encode())
    write_atomically(results / "leaderboard.html", render(boards, unread).encode(errors="backslashreplace"))
