"""What a measuring job leaves in its folder: calls, logs and rankings."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from searchgrade import quality, tables
from searchgrade.errors import Reason, Rejection
from searchgrade.sandbox.host import describe_host
from searchgrade.sandbox.spec import Call
from searchgrade.tasks.output import Ranking


def rejection_in(header: dict[str, Any]) -> Rejection | None:
    found = header.get("rejection")
    return Rejection(Reason(found["reason"]), found["message"]) if found else None


def as_header(rejection: Rejection | None) -> dict[str, Any]:
    return {"rejection": rejection and {"reason": rejection.reason, "message": rejection.message}}


class Record:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.calls: list[dict[str, Any]] = []
        self.runs: dict[tuple[str, int], quality.Run] = {}
        """By role and round."""
        self.header: dict[str, Any] = {"host": describe_host()}
        (folder / "logs").mkdir()

    def add_call(self, name: str, call: Call, **columns: Any) -> dict[str, Any]:
        """Returns the call's row, which `blame` can still change."""
        for stream, content in (("stdout", call.stdout), ("stderr", call.stderr)):
            if content:
                (self.folder / "logs" / f"{name}.{stream}").write_bytes(content)
        measured = {key: value for key, value in vars(call).items() if key not in ("stdout", "stderr")}
        named = {"name": name, "command": shlex.join(call.command), "reason": None, "message": None}
        self.calls.append(measured | columns | named)
        return self.calls[-1]

    @staticmethod
    def blame(row: dict[str, Any], fault: Rejection) -> None:
        row.update(reason=fault.reason, message=fault.message)

    def add_rankings(self, role: str, round_number: int, rankings: Sequence[Ranking]) -> None:
        count = sum(len(ranking.doc_ids) for ranking in rankings)
        columns = {
            "role": pa.repeat(role, count),
            "round": pa.repeat(pa.scalar(round_number, pa.int32()), count),
            "query_id": [ranking.query_id for ranking in rankings for _ in ranking.doc_ids],
            "rank": [rank for ranking in rankings for rank in range(1, len(ranking.doc_ids) + 1)],
            "doc_id": [doc for ranking in rankings for doc in ranking.doc_ids],
            "score": [score for ranking in rankings for score in ranking.scores],
        }
        self.runs[role, round_number] = {ranking.query_id: ranking.doc_ids for ranking in rankings}
        table = pa.table(columns, tables.RANKINGS)
        tables.write_parts(self._rankings_file(role, round_number), tables.RANKINGS, [table])

    def _rankings_file(self, role: str, round_number: int) -> Path:
        return self.folder / "rankings" / f"{role}-{round_number}.parquet"

    def forget(self, calls: Sequence[dict[str, Any]]) -> None:
        """Remove these calls with their logs and rankings, because they are to be made again."""
        names = {call["name"] for call in calls}
        self.calls = [call for call in self.calls if call["name"] not in names]
        for log in (self.folder / "logs").iterdir():
            if log.stem in names:
                log.unlink()
        for role, round_number in self.runs.keys() & {(call["role"], call.get("round")) for call in calls}:
            del self.runs[role, round_number]
            self._rankings_file(role, round_number).unlink()

    def finish(self, table: str, schema: pa.Schema, rejection: Rejection | None) -> None:
        """The table is written last, so a folder that has it is complete."""
        tables.write_rows(self.folder / table, schema, self.calls, self.header | as_header(rejection))
