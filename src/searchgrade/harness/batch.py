"""The batch protocol: a fresh process answers all queries, in turns with a reference."""

import hashlib
import math
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from searchgrade.errors import Reason, Rejection
from searchgrade.harness import quick
from searchgrade.harness.build import build_reference, reference_failed
from searchgrade.harness.call_log import CallLog
from searchgrade.harness.faults import fault_of
from searchgrade.harness.output import OutputCopy
from searchgrade.harness.prepared_task import INDEX, OUTPUT, Contestant, Places, PreparedTask
from searchgrade.harness.protocol import Protocol, Query, QueryCall, RunRound
from searchgrade.harness.quality import means
from searchgrade.harness.rankings import Rankings
from searchgrade.harness.scoring import CANDIDATE, UNTIMED
from searchgrade.sandbox import pagecache
from searchgrade.sandbox.session import Sandbox, open_sandbox, start_ahead
from searchgrade.sandbox.spec import INBOX, Ending, Spec
from searchgrade.sandbox.turns import timing_lock
from searchgrade.settings.task import BatchSettings
from searchgrade.store import trees
from searchgrade.store.cache import folder_digest
from searchgrade.store.files import write_atomically
from searchgrade.terminal import elapsed

_HOME = "/task/home"
_ROUNDS_STARTED_TOGETHER = 5
# multiprocessing's resource tracker, for one, ends only once it has seen its parent go.
LEFTOVER_GRACE_SECONDS = 0.25


def read_into_page_cache(paths: Iterable[Path]) -> None:
    """Load what is missing of files and folders, so that every round starts alike.

    A host may drop pages at any time. A candidate that loaded them again would lose them after each round.
    """
    for path in paths:
        for file in trees.files_in(path) if path.is_dir() else [path]:
            if pagecache.cached_bytes(file) != file.stat().st_size:
                pagecache.load(file)


@dataclass(frozen=True)
class BatchProtocol[B: BatchSettings](Protocol[B]):
    """Each round times the candidate and the task's baseline. Override `rounds` for other references."""

    arguments: tuple[str, ...]
    """Those of run.sh, apart from --queries and --output."""

    # A build may remove its index folder and make it again, so that folder cannot be a mount point.
    index_mount = "/task/build"
    index_dir = f"{index_mount}/index"

    def places(self, prepared: PreparedTask[B], contestant: Contestant, *, building: bool) -> Places:
        size_bytes = 2 * prepared.options_for(contestant.role).memory_bytes  # so memory is their limit
        index = {self.index_dir: contestant.index} if contestant.index and not building else {}
        tmpfs = dict.fromkeys((_HOME, "/tmp"), size_bytes)
        return Places(_HOME, "/tmp", tmpfs, index, {INDEX: self.index_dir})

    def open_sandbox(
        self, prepared: PreparedTask[B], contestant: Contestant, log: CallLog, *, building: bool
    ) -> AbstractContextManager[Sandbox]:
        return open_sandbox(self._spec(prepared, contestant, building=building))

    def _spec(self, prepared: PreparedTask[B], contestant: Contestant, *, building: bool) -> Spec:
        return prepared.spec(
            contestant, self.places(prepared, contestant, building=building), building=building
        )

    def in_turn(
        self, prepared: PreparedTask[B], candidate: Contestant, reference: Contestant, numbers: range
    ) -> list[Contestant]:
        """Return the two in the order of the first of these rounds, and start the sandboxes of all.

        They take turns to go first, so that drift favours neither. With `quick`, the candidate's time is
        needed first.
        """

        def order(number: int) -> list[Contestant]:
            is_first = (prepared.options.first == "candidate") == bool(number % 2)
            return (
                [candidate, reference]
                if is_first or prepared.request.settings.quick
                else [reference, candidate]
            )

        specs = {one.role: self._spec(prepared, one, building=False) for one in (candidate, reference)}
        start_ahead(*(specs[one.role] for number in numbers for one in order(number)))
        return order(numbers[0])

    def freeze_index(self, root: Path, entries: Sequence[trees.Entry], folder: Path) -> None:
        trees.copy(root, entries, folder, consume=pagecache.memory_file_system(root) == pagecache.TMPFS)

    def rounds(
        self,
        prepared: PreparedTask[B],
        candidate: Contestant,
        baseline: Contestant | None,
        earlier: Sequence[CallLog],
    ) -> RunRound:
        assert baseline, "a task without a baseline must override `rounds`"

        def run(number: int, log: CallLog) -> None:
            read_into_page_cache([*candidate.folders, *baseline.folders])
            coming = range(number, prepared.options.rounds + 1)[:_ROUNDS_STARTED_TOGETHER]
            for contestant in self.in_turn(prepared, candidate, baseline, coming):
                self.call(prepared, contestant, log, number)

        return run

    def replay(
        self,
        prepared: PreparedTask[B],
        contestant: Contestant,
        log: CallLog,
        number: int,
        query_id: str | None,
    ) -> None:
        self.call(prepared, contestant, log, number)

    def query_call(self, prepared: PreparedTask[B], queries: Sequence[Query], inbox: str) -> QueryCall:
        command = [
            f"{prepared.task.app}/run.sh",
            *self.arguments,
            "--queries",
            f"{INBOX}/{inbox}/queries.jsonl",
        ]
        command += ["--output", f"{OUTPUT}/{OutputCopy.NAME}"]
        return QueryCall(command, {"queries.jsonl": b"".join(query["content"] + b"\n" for query in queries)})

    def call(
        self, prepared: PreparedTask[B], contestant: Contestant, log: CallLog, number: int
    ) -> bytes | None:
        """Make one call, log and check it, and return its output. Raises Rejection for the candidate.

        In a quick round a reference has no output if the answers of an earlier run stand in for it.
        """
        role, enough_seconds = contestant.role, math.inf
        kept = quick.answers_file(prepared, role) if log.is_quick and role != CANDIDATE else None
        if kept and kept.exists():
            log.rankings[role, number] = Rankings(kept.read_bytes())
            if number == UNTIMED:
                return None
            enough_seconds = quick.MARGIN * prepared.options.enough_speedup * log.calls[0]["seconds"]
        try:
            if (output := self._call(prepared, contestant, log, number, enough_seconds)) is not None:
                log.rankings[role, number] = prepared.answer_key.checked(output, self.contract)
        except Rejection as fault:
            log.blame(log.calls[-1], fault)
            if role != CANDIDATE:
                raise reference_failed(role, fault, log) from fault
            raise
        if kept and not kept.exists():
            write_atomically(kept, log.rankings[role, number].parquet)
        return output

    def _call(
        self,
        prepared: PreparedTask[B],
        contestant: Contestant,
        log: CallLog,
        number: int,
        enough_seconds: float,
    ) -> bytes | None:
        role, name = contestant.role, f"round-{number}-{contestant.role}"
        options, asked = (
            prepared.options_for(role),
            self.query_call(prepared, prepared.answer_key.queries, "all"),
        )
        with elapsed(name), self.open_sandbox(prepared, contestant, log, building=False) as sandbox:
            if role == CANDIDATE:
                log.header["limits"] = sandbox.limits
            output = OutputCopy(sandbox.folder(OUTPUT), options.output_bytes, alone=False)
            call = sandbox.call(
                asked.command,
                options.timeout_seconds,
                inbox=("all", asked.files),
                at_exit=output.take,
                cut_after_seconds=enough_seconds,
            )
            log.add_call(name, call, role=role, round=number)
            if call.ending is Ending.CUT_SHORT:
                return None
            if fault := fault_of(call, sandbox, options.timeout_seconds, building=False):
                raise fault
            if call.left_processes and prepared.task.python_only:
                raise Rejection(Reason.SINGLE_PROCESS, "run.sh left a worker process running.")
            if call.left_processes and sandbox.has_processes(LEFTOVER_GRACE_SECONDS):
                raise Rejection(Reason.LEFTOVER_PROCESS, "run.sh left a process running.")
        return output.content()

    def regenerate_baseline(self, prepared: PreparedTask[B], folder: Path) -> dict[str, Any]:
        """Build the baseline anew and run it. Returns its quality, and digests of its index and output."""
        name = prepared.task.baseline
        assert name
        baseline, log = build_reference(prepared, name, folder), CallLog.begin(folder / "run")
        with timing_lock():
            output = self.call(prepared, baseline, log, 0) or b""
        digests = {"index": folder_digest(folder / "index"), "output": hashlib.sha256(output).hexdigest()}
        return digests | means(
            prepared.task.measures, prepared.answer_key.labels, log.rankings[name, 0].ranked_ids
        )
