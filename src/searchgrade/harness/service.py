"""The service protocol: a round restarts from the frozen index, and then times one call for each query."""

import os
import secrets
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import orjson

from searchgrade.errors import GradingError, Reason, Rejection
from searchgrade.harness.build import index_entries
from searchgrade.harness.call_log import CallLog
from searchgrade.harness.faults import fault_of, out_of_memory
from searchgrade.harness.free_memory import sandbox_without_free_memory
from searchgrade.harness.output import OutputCopy, Ranking, check_documents, parse
from searchgrade.harness.prepared_task import INDEX, OUTPUT, Contestant, Places, PreparedTask
from searchgrade.harness.protocol import Protocol, Query, QueryCall, RunRound
from searchgrade.harness.rankings import Rankings
from searchgrade.harness.scoring import CANDIDATE
from searchgrade.sandbox.session import Sandbox, start_ahead
from searchgrade.sandbox.spec import INBOX
from searchgrade.settings.task import ServiceSettings
from searchgrade.store import trees
from searchgrade.terminal import progress_bar

_ARCHIVE = "index.tar"
_RESTORE_SECONDS = 120


@dataclass(frozen=True)
class ServiceProtocol[V: ServiceSettings](Protocol[V]):
    """A call may leave a service running for the later ones, and the index lies in writable memory."""

    query_files: Callable[[PreparedTask[V], Query], dict[str, tuple[str, bytes]]]
    """Returns, for each flag of run.sh that names a file of the query, that file's name and content."""

    index_mount = index_dir = INDEX
    needs_whole_host = True  # sandboxes would lend each other page cache

    def open_sandbox(
        self, prepared: PreparedTask[V], contestant: Contestant, log: CallLog, *, building: bool
    ) -> AbstractContextManager[Sandbox]:
        places = Places(INDEX, f"{INDEX}/tmp", {INDEX: prepared.options.index_bytes})
        spec, data = prepared.spec(contestant, places, building=building), prepared.dataset.files.values()
        drops = prepared.options.page_cache == "drop"
        return sandbox_without_free_memory(spec, [*map(Path, data)], contestant.app, log, drops=drops)

    def freeze_index(self, root: Path, entries: Sequence[trees.Entry], folder: Path) -> None:
        trees.pack(root, entries, folder / _ARCHIVE)

    def in_calls(self, queries: Sequence[Query]) -> Sequence[Sequence[Query]]:
        return [[query] for query in queries]

    def query_call(self, prepared: PreparedTask[V], queries: Sequence[Query], inbox: str) -> QueryCall:
        (query,) = queries
        files, command = (
            self.query_files(prepared, query),
            [f"{prepared.task.app}/run.sh", "--index-dir", INDEX],
        )
        command += [word for flag, (file, _) in files.items() for word in (flag, f"{INBOX}/{inbox}/{file}")]
        command += ["--output", f"{OUTPUT}/{OutputCopy.NAME}", "--top-k", str(self.contract.most)]
        return QueryCall(command, dict(files.values()))

    def rounds(
        self,
        prepared: PreparedTask[V],
        candidate: Contestant,
        baseline: Contestant | None,
        earlier: Sequence[CallLog],
    ) -> RunRound:
        return partial(self._round, prepared, candidate, prepared.answer_key.queries)

    def replay(
        self,
        prepared: PreparedTask[V],
        contestant: Contestant,
        log: CallLog,
        number: int,
        query_id: str | None,
    ) -> None:
        """Run a round up to this query's call.

        The earlier calls are made too, since they are what started the service.
        """
        queries = prepared.answer_key.queries
        count = [query["users_id"] for query in queries].index(query_id) + 1 if query_id else len(queries)
        self._round(prepared, contestant, queries[:count], number, log)

    def _round(
        self,
        prepared: PreparedTask[V],
        candidate: Contestant,
        queries: list[Query],
        number: int,
        log: CallLog,
    ) -> None:
        """Run one round.

        A fault in one call loses that query. Only memory and the index can reject the submission.
        """
        answers: list[tuple[dict[str, Any], Ranking]] = []
        try:
            with self.open_sandbox(prepared, candidate, log, building=False) as sandbox:
                log.header["limits"] = sandbox.limits
                _restore_index(sandbox, candidate)
                for place, query in enumerate(progress_bar(queries, f"round {number}"), 1):
                    if ranking := self._ask(prepared, sandbox, log, query, number, place):
                        answers.append((log.calls[-1], ranking))
                is_last = number == prepared.options.rounds
                sandbox.stop(meanwhile=None if is_last else partial(start_ahead, sandbox.spec))
                if sandbox.ran_out_of_memory():
                    raise out_of_memory(sandbox, f"in round {number}")
                index_entries(self, sandbox, prepared.options.index_bytes)
        finally:
            log.rankings[CANDIDATE, number] = self._with_known_documents(prepared, log, answers)

    def _ask(
        self, prepared: PreparedTask[V], sandbox: Sandbox, log: CallLog, query: Query, number: int, place: int
    ) -> Ranking | None:
        inbox = secrets.token_hex(8)  # a name that tells neither the round nor the query's number
        options, asked = prepared.options, self.query_call(prepared, [query], inbox)
        output = OutputCopy(sandbox.folder(OUTPUT), options.output_bytes, alone=True)
        call = sandbox.call(
            asked.command,
            options.timeout_seconds,
            inbox=(inbox, asked.files),
            at_start=_tidying(sandbox.folder(OUTPUT), options.timeout_seconds),
            at_exit=output.take,
            time_at_exit=True,
        )
        name = f"round-{number}-query-{place}"
        row = log.add_call(name, call, role=CANDIDATE, round=number, query_id=query["query_id"])
        try:
            if fault := fault_of(call, sandbox, options.timeout_seconds, building=False):
                raise fault
            return parse(output.content(), [query["query_id"]], self.contract, orjson.loads)[0]
        except Rejection as fault:
            log.blame(row, fault)
            if fault.reason is Reason.OUT_OF_MEMORY:
                raise
            return None

    def _with_known_documents(
        self, prepared: PreparedTask[V], log: CallLog, answers: list[tuple[dict[str, Any], Ranking]]
    ) -> Rankings:
        """Return the answers whose ids are in the corpus and in order. One look at the corpus serves all."""
        rows, valid = prepared.answer_key.documents.rows(ranking for _, ranking in answers), []
        excluded = {query["query_id"]: query["excluded"] for query in prepared.answer_key.queries}
        for row, ranking in answers:
            try:
                check_documents(ranking, rows, self.contract, excluded[ranking.query_id])
                valid.append(ranking)
            except Rejection as fault:
                log.blame(row, fault)
        return Rankings.of(valid)


def _restore_index(sandbox: Sandbox, candidate: Contestant) -> None:
    """Unpack from inside, since memory is charged to whoever first touches a page. Nothing else runs yet."""
    assert candidate.index
    with (candidate.index / _ARCHIVE).open("rb") as archive:
        call = sandbox.call(
            ["tar", "-xpf", "-", "--blocking-factor=512", "--no-same-owner", "-C", INDEX],
            _RESTORE_SECONDS,
            stdin=archive,
        )
    if sandbox.ran_out_of_memory():
        raise out_of_memory(sandbox, "while the index was restored")
    if not call.succeeded and os.statvfs(sandbox.folder(INDEX)).f_bavail == 0:
        raise Rejection(
            Reason.INDEX_TOO_LARGE, "The index does not fit once its holes and hard links are filled."
        )
    if not call.succeeded:
        raise GradingError(f"The index could not be restored: {call.stderr.decode(errors='replace')}")


def _tidying(folder: Path, seconds: float) -> Callable[[], None] | None:
    """Remove the last output. If more was left there, return the work of removing it, for the next clock."""
    with suppress(OSError):
        (folder / OutputCopy.NAME).unlink(missing_ok=True)
        with os.scandir(folder) as listing:
            if next(listing, None) is None and folder.stat().st_mode & 0o700 == 0o700:
                return None
    return partial(trees.clear, folder, seconds)
