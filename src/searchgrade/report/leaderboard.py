"""Ranking every result in a folder, each only against those that it can be compared with."""

import csv
import io
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from searchgrade.errors import GradingError, printable
from searchgrade.formats import tables
from searchgrade.report import uncertainty
from searchgrade.report.means import Mean, mean_boards
from searchgrade.report.page import render
from searchgrade.report.standing import Standing
from searchgrade.results.published import DETAILS, TABLES, require_whole
from searchgrade.results.stored import StoredResult
from searchgrade.store.digests import digest_of
from searchgrade.store.files import write_atomically

Rated = tuple[StoredResult, Any]
"""A result with its resamplings, or with None if it has no reward."""


def _conditions(result: StoredResult) -> str:
    details = result.details
    digests = [details["digests"][name] for name in ("data", "settings", "python", "grader")]
    return digest_of(details["task"], details["dataset"]["split"], details["reward"] is None, digests)[:8]


def _rank(rated: list[Rated]) -> list[Standing]:
    if rated[0][1] is None:
        return [Standing(result, None, None, []) for result, _ in rated]
    results, samples = zip(*sorted(rated, key=lambda one: -one[0].progress), strict=True)
    merits = np.array([one.merits for one in samples])
    ranks = [1 + sum(other.progress > result.progress for other in results) for result in results]
    return [
        Standing(
            result,
            rank,
            uncertainty.interval(own.rewards),
            [
                (ranks[at], results[at].name)
                for at in np.flatnonzero(~uncertainty.can_tell_apart(own.merits, merits))
                if results[at] is not result
            ],
        )
        for result, rank, own in zip(results, ranks, samples, strict=True)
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
        "progress": None if details["reward"] is None else standing.result.progress,
        "reward_low": low,
        "reward_high": high,
        "cannot_be_told_from": ", ".join(name for _, name in standing.tied_with),
        "integrity": details["integrity"]["verdict"],
        "disturbed": bool(details["disturbances"]),
        **{key: details[key] for key in ("status", "reason", "message")},
        **details["metrics"],
    }


def _row_of_mean(group: str, mean: Mean, board: list[Mean]) -> dict[str, Any]:
    details, (low, high) = mean.results[0].details, mean.interval
    return {
        "group": group,
        "task": details["task"],
        "dataset": mean.dataset,
        **{key: details["dataset"][key] for key in ("origin", "split")},
        "rank": mean.rank_in(board),
        "submission": mean.name,
        "reward": mean.reward,
        "reward_low": low,
        "reward_high": high,
    }


def _as_spreadsheet_text(value: Any) -> Any:
    """Return a cell's value so that it stays text. A spreadsheet runs a cell that starts like a formula."""
    return (
        f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value
    )


def _read_all(results: Path) -> tuple[dict[str, list[Rated]], list[str]]:
    """Return the results by their conditions, and for each that cannot be read, the reason."""
    groups, unread = defaultdict(list), []
    files = (file for name in (DETAILS, *TABLES) for file in results.glob(f"*/*/[!.]*/{name}"))
    for folder in sorted({file.parent for file in files}):
        try:
            result = StoredResult.load(folder)
            require_whole(folder, result.details)
            samples = None if result.details["reward"] is None else uncertainty.resampled(result)
            groups[_conditions(result)].append((result, samples))
        except (GradingError, OSError, LookupError, TypeError, ValueError) as error:
            cause = error if isinstance(error, GradingError) else f"It is damaged ({error!r})."
            unread.append(f"{folder.relative_to(results)} is not ranked. {cause}")
    return groups, unread


def write_leaderboard(results: Path) -> list[str]:
    """Write the two tables and the page, and return lines that say what was and was not ranked."""
    groups, unread = _read_all(results)
    for line in unread:
        print(printable(line), file=sys.stderr)
    if not groups:
        raise GradingError(
            f"{results} holds no result. Name what to grade first: leaderboard --config task=TASK"
        )
    boards = {group: _rank(members) for group, members in groups.items()}
    rows = [_row(group, standing) for group, board in boards.items() for standing in board]
    means = mean_boards(groups)
    rows += [_row_of_mean(group, mean, board) for group, board in means.items() for mean in board]
    names = list(dict.fromkeys(name for row in rows for name in row))
    table = pa.table({name: [row.get(name) for row in rows] for name in names})
    tables.write_parts(results / "leaderboard.parquet", table.schema, [table])
    sheet = csv.DictWriter(text := io.StringIO(), names, lineterminator="\n")
    sheet.writeheader()
    sheet.writerows({name: _as_spreadsheet_text(value) for name, value in row.items()} for row in rows)
    write_atomically(results / "leaderboard.csv", text.getvalue().encode())
    write_atomically(
        results / "leaderboard.html", render(boards, means, unread).encode(errors="backslashreplace")
    )
    return [
        f"Ranked {sum(map(len, boards.values())):,} results in {len(boards):,} groups.",
        *map(printable, unread),
    ]
