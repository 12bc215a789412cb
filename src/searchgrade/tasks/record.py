"""What a measuring job leaves in its folder: calls, logs and rankings."""

import dataclasses
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from searchgrade import tables
from searchgrade.errors import Reason, Rejection
from searchgrade.sandbox import pagecache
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
        self.header: dict[str, Any] = {"host": describe_host()}
        (folder / "logs").mkdir()

    def add_call(self, name: str, call: Call, **columns: Any) -> dict[str, Any]:
        """Returns the call's row, which `blame` can still change."""
        for stream, content in (("stdout", call.stdout), ("stderr", call.stderr)):
            if content:
                (self.folder / "logs" / f"{name}.{stream}").write_bytes(content)
        measured = {
            key: value for key, value in dataclasses.asdict(call).items() if key in tables.CALLS.names
        }
        self.calls.append(measured | columns | {"name": name, "command": shlex.join(call.command)})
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
        path = self.folder / "rankings" / f"{role}-{round_number}.parquet"
        tables.write_parts(path, tables.RANKINGS, [pa.table(columns, tables.RANKINGS)])

    def drop_from_page_cache(self, files: Sequence[Path], drop: bool) -> None:
        """Notes how much stayed, because dropping can fail without a word."""
        for file in files if drop else ():
            pagecache.drop(file)
        stayed = [pagecache.cached_bytes(file) for file in files]
        self.header["corpus_cached_bytes"] = None if None in stayed else sum(filter(None, stayed))

    def finish(self, table: str, schema: pa.Schema, rejection: Rejection | None) -> None:
        """The table is written last, so a folder that has it is complete."""
        tables.write_rows(self.folder / table, schema, self.calls, self.header | as_header(rejection))
