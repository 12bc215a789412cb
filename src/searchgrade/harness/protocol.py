"""How a task runs a submission. `service` and `batch` are the two kinds."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import ClassVar, Generic

from searchgrade.harness.call_log import CallLog
from searchgrade.harness.prepared_task import Contestant, PreparedTask
from searchgrade.sandbox.session import Sandbox
from searchgrade.settings.task import S
from searchgrade.store import trees

RunRound = Callable[[int, CallLog], None]
"""Runs the round with this number into an empty log, and raises Rejection if the submission is at fault."""


class Protocol(ABC, Generic[S]):
    """The sandboxes of a task's build and rounds, and the calls that a round makes."""

    index_mount: ClassVar[str]
    """The tmpfs that holds the index while it is built."""
    index_dir: ClassVar[str]
    """What --index-dir names."""
    graders_memory_bytes: ClassVar[int] = 0
    """What a scheduler must grant beyond the submission's limit."""

    @abstractmethod
    def open_sandbox(
        self, prepared: PreparedTask[S], contestant: Contestant, log: CallLog, *, building: bool
    ) -> AbstractContextManager[Sandbox]:
        """Return a new sandbox for the contestant's build, or for one of its rounds."""

    @abstractmethod
    def freeze_index(self, root: Path, entries: Sequence[trees.Entry], folder: Path) -> None:
        """Keep the index that a build left, in an empty folder."""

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
