"""How a task runs a submission. `service` and `batch` are the two kinds."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from searchgrade.harness.call_log import CallLog
from searchgrade.harness.output import Contract
from searchgrade.harness.prepared_task import Contestant, PreparedTask
from searchgrade.sandbox.session import Sandbox
from searchgrade.settings.task import TaskSettings
from searchgrade.store import trees

RunRound = Callable[[int, CallLog], None]
"""Runs the round with this number into an empty log, and raises Rejection if the submission is at fault."""
Query = dict[str, Any]
"""A row of tables.QUERIES."""


@dataclass(frozen=True)
class QueryCall:
    """A call of run.sh, with the files that appear in its folder of the inbox."""

    command: list[str]
    files: dict[str, bytes]


@dataclass(frozen=True)
class Protocol[S: TaskSettings](ABC):
    """The sandboxes of a task's build and rounds, and the calls that a round makes."""

    contract: Contract

    index_mount: ClassVar[str]
    """The tmpfs that holds the index while it is built."""
    index_dir: ClassVar[str]
    """What --index-dir names."""
    needs_whole_host: ClassVar[bool] = False
    """Whether it is timed alone, whatever `slots` says."""

    @abstractmethod
    def open_sandbox(
        self, prepared: PreparedTask[S], contestant: Contestant, log: CallLog, *, building: bool
    ) -> AbstractContextManager[Sandbox]:
        """Return a new sandbox for the contestant's build, or for one of its rounds."""

    @abstractmethod
    def freeze_index(self, root: Path, entries: Sequence[trees.Entry], folder: Path) -> None:
        """Keep the index that a build left, in an empty folder."""

    def in_calls(self, queries: Sequence[Query]) -> Sequence[Sequence[Query]]:
        """Return the queries of each call in a round."""
        return [queries]

    @abstractmethod
    def query_call(self, prepared: PreparedTask[S], queries: Sequence[Query], inbox: str) -> QueryCall:
        """Return the call that asks these queries, with their files in a folder of this name."""

    @abstractmethod
    def rounds(
        self,
        prepared: PreparedTask[S],
        candidate: Contestant,
        baseline: Contestant | None,
        earlier: Sequence[CallLog],
    ) -> RunRound:
        """Return the function that runs a round. `earlier` has the rounds that an earlier run left."""

    @abstractmethod
    def replay(
        self,
        prepared: PreparedTask[S],
        contestant: Contestant,
        log: CallLog,
        number: int,
        query_id: str | None,
    ) -> None:
        """Run one contestant alone, as in this round, up to its call for this query if it has one."""
