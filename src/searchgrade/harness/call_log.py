"""What one build or one round leaves in its folder: its calls, their logs and their rankings."""

import shlex
from pathlib import Path
from typing import Any, Self

import pyarrow as pa

from searchgrade.errors import Reason, Rejection
from searchgrade.formats import tables
from searchgrade.harness.rankings import Rankings
from searchgrade.sandbox.host import describe_host
from searchgrade.sandbox.spec import Call
from searchgrade.store.files import empty_folder
from searchgrade.terminal import log_tail

RANKINGS = "rankings"
"""The folder beside the rounds' own that holds their rankings. Rounds that agree share a file."""


def rejection_in(header: dict[str, Any]) -> Rejection | None:
    """Return the submission's fault that a table's header hands on, if it has one."""
    found = header.get("rejection")
    return Rejection(Reason(found["reason"]), found["message"]) if found else None


def as_header(rejection: Rejection | None) -> dict[str, Any]:
    return {"rejection": rejection and {"reason": rejection.reason, "message": rejection.message}}


class CallLog:
    """The calls of one build or round, and the fault of the submission that ended it, if any."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.calls: list[dict[str, Any]] = []
        self.rankings: dict[tuple[str, int], Rankings] = {}
        """By role and round."""
        self.header: dict[str, Any] = {}
        self.rejection: Rejection | None = None
        self.is_quick = False
        """Whether a reference may be cut short, or left out if its time does not count."""

    @classmethod
    def begin(cls, folder: Path) -> Self:
        """Return a log without calls, after emptying its folder."""
        log = cls(empty_folder(folder))
        log.header["host"] = describe_host()
        (folder / "logs").mkdir()
        return log

    @classmethod
    def load(cls, table: Path) -> Self:
        log = cls(table.parent)
        log.header, log.calls = tables.read_whole(table)
        log.rejection = rejection_in(log.header)
        for role, number, name in log.header["rankings"]:
            log.rankings[role, number] = Rankings.load(log.folder.parent / RANKINGS / name)
        return log

    def add_call(self, name: str, call: Call, **columns: Any) -> dict[str, Any]:
        """Note a call, and return its row, which `blame` can still change."""
        for stream, content in (("stdout", call.stdout), ("stderr", call.stderr)):
            if content:
                (self.folder / "logs" / f"{name}.{stream}").write_bytes(content)
        measured = {key: value for key, value in vars(call).items() if key not in ("stdout", "stderr")}
        named = {"name": name, "command": shlex.join(call.command), "reason": None, "message": None}
        self.calls.append(measured | columns | named)
        return self.calls[-1]

    @property
    def last_words(self) -> str:
        """Return the end of what the last call wrote to its standard error."""
        return "".join(log_tail(self.folder / "logs" / f"{call['name']}.stderr") for call in self.calls[-1:])

    @staticmethod
    def blame(row: dict[str, Any], fault: Rejection) -> None:
        row.update(reason=fault.reason, message=fault.message)

    def save(self, table: str, schema: pa.Schema) -> None:
        """Write the rankings and then the table, so that a folder that has the table is complete."""
        names = [(*key, one.save(self.folder.parent / RANKINGS)) for key, one in self.rankings.items()]
        header = self.header | as_header(self.rejection) | {"rankings": names}
        tables.write_rows(self.folder / table, schema, self.calls, header)
