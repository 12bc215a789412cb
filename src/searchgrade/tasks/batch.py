"""Calls that answer all queries in one fresh process, as the sparse and alignment tasks make them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from searchgrade import quality, trees
from searchgrade.datasets.cache import folder_digest
from searchgrade.digests import digest_of
from searchgrade.errors import Reason, Rejection
from searchgrade.files import empty_folder
from searchgrade.progress import elapsed
from searchgrade.sandbox import pagecache
from searchgrade.sandbox.host import timing_lock
from searchgrade.sandbox.session import open_sandbox
from searchgrade.sandbox.spec import INBOX
from searchgrade.tasks import CANDIDATE
from searchgrade.tasks.bench import OUTPUT, Bench, Contestant
from searchgrade.tasks.build import build_reference, reference_failed
from searchgrade.tasks.faults import fault_of
from searchgrade.tasks.output import Contract, Ranking, Taken, check_documents, parse
from searchgrade.tasks.record import Record

# multiprocessing's resource tracker, for one, ends only once it has seen its parent go.
_LEFTOVER_GRACE_SECONDS = 0.25


def in_turn(reference: Contestant, candidate: Contestant, round_number: int) -> list[Contestant]:
    """The reference goes first in odd rounds and last in even ones, so that drift favours neither."""
    return [reference, candidate] if round_number % 2 else [candidate, reference]


def read_into_page_cache(paths: Sequence[Path]) -> None:
    """So that an index built long ago is no slower in its first round than one built just now."""
    for path in paths:
        for file in trees.files_in(path) if path.is_dir() else [path]:
            pagecache.load(file)


@dataclass
class Batch:
    bench: Bench
    record: Record
    contract: Contract
    arguments: Sequence[str]
    """All but --queries and --output."""
    _valid: dict[str, tuple[bytes, list[Ranking]]] = field(default_factory=dict)

    def run(self, contestant: Contestant, round_number: int) -> bytes:
        """One call, recorded and checked. Returns its output; raises Rejection for the candidate's fault."""
        try:
            return self._run(contestant, round_number)
        except Rejection as fault:
            self.record.blame(self.record.calls[-1], fault)
            if contestant.role != CANDIDATE:
                raise reference_failed(contestant.role, fault, self.record) from fault
            raise

    def _run(self, contestant: Contestant, round_number: int) -> bytes:
        bench, role, name = self.bench, contestant.role, f"round-{round_number}-{contestant.role}"
        options = bench.options(role)
        queries = {"queries.jsonl": b"".join(query["content"] + b"\n" for query in bench.queries)}
        command = [f"{bench.task.app}/run.sh", *self.arguments, "--queries", f"{INBOX}/all/queries.jsonl"]
        command += ["--output", f"{OUTPUT}/{Taken.NAME}"]
        with elapsed(name), open_sandbox(bench.spec(contestant, building=False)) as sandbox:
            if role == CANDIDATE:
                self.record.header["limits"] = sandbox.limits
            output = Taken(sandbox.folder(OUTPUT), options.output_bytes, alone=False)
            call = sandbox.call(command, options.timeout_seconds, inbox=("all", queries), at_exit=output.take)
            self.record.add_call(name, call, role=role, round=round_number)
            if fault := fault_of(call, sandbox, options.timeout_seconds, building=False):
                raise fault
            if call.left_processes and bench.task.python_only:
                raise Rejection(Reason.SINGLE_PROCESS, "run.sh left a worker process running.")
            if call.left_processes and sandbox.has_processes(_LEFTOVER_GRACE_SECONDS):
                raise Rejection(Reason.LEFTOVER_PROCESS, "run.sh left a process running.")
        content = output.content()
        if role not in self._valid or self._valid[role][0] != content:
            self._valid[role] = content, self._check(content)
        self.record.add_rankings(role, round_number, self._valid[role][1])
        return content

    def _check(self, content: bytes) -> list[Ranking]:
        queries = self.bench.queries
        rankings = parse(content, [query["query_id"] for query in queries], self.contract)
        rows = self.bench.documents.rows(rankings)
        for ranking, query in zip(rankings, queries, strict=True):
            check_documents(ranking, rows, self.contract, query["excluded"])
        return rankings


BatchFor = Callable[[Bench, Record], Batch]


def replay_call(
    batch_for: BatchFor,
    bench: Bench,
    candidate: Contestant,
    record: Record,
    round_number: int,
    query_id: None,
) -> None:
    with timing_lock():
        batch_for(bench, record).run(candidate, round_number)


def regenerated_baseline(batch_for: BatchFor, bench: Bench, folder: Path) -> dict[str, Any]:
    """Builds the baseline anew and runs it: digests of its index and its output, and its quality."""
    name = bench.task.baseline
    assert name
    build_reference(bench, name, folder)
    batch = batch_for(bench, Record(empty_folder(folder / "run")))
    with timing_lock():
        output = batch.run(Contestant(name, folder / "app", folder / "index"), 0)
    digests = {"index": folder_digest(folder / "index"), "output": digest_of(output.decode())}
    return digests | quality.means(bench.task.measures, bench.labels, batch.record.runs[name, 0])
