"""Ranking every result in a folder, each only against those that it can be compared with."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from searchgrade import tables
from searchgrade.digests import digest_of
from searchgrade.errors import GradingError
from searchgrade.files import write_atomically
from searchgrade.pipeline.published import DETAILS
from searchgrade.report import uncertainty
from searchgrade.report.page import render
from searchgrade.report.result import Result
from searchgrade.report.standing import Standing


def _conditions(result: Result) -> str:
    details = result.details
    digests = [details["digests"][name] for name in ("data", "settings", "python", "grader")]
    return digest_of(details["task"], details["dataset"]["split"], details["reward"] is None, digests)[:8]


def _rank(results: list[Result]) -> list[Standing]:
    if results[0].details["reward"] is None:
        return [Standing(result, None, None, []) for result in results]
    results = sorted(results, key=lambda result: -result.details["reward"])
    samples = [uncertainty.resampled_rewards(result) for result in results]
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


def write_leaderboard(results: Path) -> None:
    groups = defaultdict(list)
    for details in sorted(results.glob(f"*/*/*/{DETAILS}")):
        result = Result.load(details.parent)
        groups[_conditions(result)].append(result)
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
    write_atomically(results / "leaderboard.html", render(boards).encode(errors="backslashreplace"))
