"""One round: restart from the frozen index, then one timed call for each query."""

import os
import secrets
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from tqdm import tqdm

from searchgrade import quality, trees
from searchgrade.datasets.dense.layout import exact_top
from searchgrade.digests import digest_of
from searchgrade.errors import GradingError, Reason, Rejection
from searchgrade.sandbox.host import timing_lock
from searchgrade.sandbox.session import Sandbox
from searchgrade.sandbox.spec import INBOX
from searchgrade.tasks import CANDIDATE, INDEX
from searchgrade.tasks.bench import OUTPUT, Bench, Contestant
from searchgrade.tasks.build import ARCHIVE, index_entries
from searchgrade.tasks.faults import fault_of, out_of_memory
from searchgrade.tasks.free_memory import sandbox_without_free_memory
from searchgrade.tasks.output import Contract, Ranking, Taken, Ties, check_documents, parse
from searchgrade.tasks.record import Record
from searchgrade.tasks.retiming import time_rounds

CONTRACT = Contract(fewest=3, most=3, ties=Ties.CORPUS_ORDER)
_RESTORE_SECONDS = 120
_QUERY_FILES = {
    "--query-vectors": "query_vectors.f32",
    "--query-metadata": "query_metadata.jsonl",
    "--query-config": "vector_config.json",
}


def measure(bench: Bench, candidate: Contestant, record: Record, round_number: int) -> None:
    time_rounds(bench, record, [round_number], partial(_round, bench, candidate, record, bench.queries))


def replay(
    bench: Bench, candidate: Contestant, record: Record, round_number: int, query_id: str | None
) -> None:
    """The earlier calls are made too, since they are what started the service."""
    published_ids = [query.get("users_id", query["query_id"]) for query in bench.queries]
    with timing_lock():
        _round(bench, candidate, record, bench.queries[: published_ids.index(query_id) + 1], round_number)


def _round(
    bench: Bench, candidate: Contestant, record: Record, queries: list[dict[str, Any]], round_number: int
) -> None:
    """A fault in one call loses that query. Only memory and the index can reject the submission."""
    public_config = orjson.loads(Path(bench.dataset.files["validation/vector_config.json"]).read_bytes())
    answers: list[tuple[dict[str, Any], Ranking]] = []
    try:
        with sandbox_without_free_memory(bench, candidate, record, building=False) as sandbox:
            record.header["limits"] = sandbox.limits
            _restore_index(sandbox, candidate)
            for number, query in enumerate(tqdm(queries, f"round {round_number}", delay=2), 1):
                name = f"round-{round_number}-query-{number}"
                if ranking := _ask(bench, sandbox, record, name, query, public_config | {"rows": 1}):
                    answers.append((record.calls[-1], ranking))
            sandbox.stop()
            if sandbox.ran_out_of_memory():
                raise out_of_memory(sandbox, f"in round {round_number}")
            index_entries(bench, sandbox, bench.options().index_bytes)
    finally:
        for row in record.calls:
            row["round"] = round_number
        record.add_rankings(CANDIDATE, round_number, _with_known_documents(bench, record, answers))


def regenerate(bench: Bench, folder: Path) -> dict[str, Any]:
    """This task has no baseline engine. Its yardstick is exact search, without limits."""
    for name, path in bench.corpus_files().items():
        (folder / name).symlink_to(path)
    vectors = np.stack([np.frombuffer(query["content"], "<f4") for query in bench.queries])
    best = exact_top(folder, vectors, CONTRACT.most)
    run = {
        query["query_id"]: bench.documents.ids(rows)
        for query, rows in zip(bench.queries, best.tolist(), strict=True)
    }
    return {"output": digest_of(run)} | quality.means(bench.task.measures, bench.labels, run)


def _restore_index(sandbox: Sandbox, candidate: Contestant) -> None:
    """Unpack from inside, since memory is charged to whoever first touches a page. Nothing else runs yet."""
    assert candidate.index
    with (candidate.index / ARCHIVE).open("rb") as archive:
        call = sandbox.call(
            ["tar", "-xpf", "-", "--no-same-owner", "-C", INDEX], _RESTORE_SECONDS, stdin=archive
        )
    if sandbox.ran_out_of_memory():
        raise out_of_memory(sandbox, "while the index was restored")
    if not call.succeeded and os.statvfs(sandbox.folder(INDEX)).f_bavail == 0:
        raise Rejection(
            Reason.INDEX_TOO_LARGE, "The index does not fit once its holes and hard links are filled."
        )
    if not call.succeeded:
        raise GradingError(f"The index could not be restored: {call.stderr.decode(errors='replace')}")


def _ask(
    bench: Bench, sandbox: Sandbox, record: Record, name: str, query: dict[str, Any], config: dict[str, Any]
) -> Ranking | None:
    options, query_id = bench.options(), query["query_id"]
    contents = (
        query["content"],
        orjson.dumps({"row_id": 0, "query_id": query_id}) + b"\n",
        orjson.dumps(config),
    )
    inbox = secrets.token_hex(8)  # a name that tells neither the round nor the query's number
    command = [f"{bench.task.app}/run.sh", "--index-dir", INDEX]
    command += [word for flag, file in _QUERY_FILES.items() for word in (flag, f"{INBOX}/{inbox}/{file}")]
    command += ["--output", f"{OUTPUT}/{Taken.NAME}", "--top-k", str(CONTRACT.most)]
    output = Taken(sandbox.folder(OUTPUT), options.output_bytes, alone=True)
    files = dict(zip(_QUERY_FILES.values(), contents, strict=True))
    call = sandbox.call(
        command,
        options.timeout_seconds,
        inbox=(inbox, files),
        at_start=_tidying(sandbox.folder(OUTPUT), options.timeout_seconds),
        at_exit=output.take,
        time_at_exit=True,
    )
    row = record.add_call(name, call, role=CANDIDATE, query_id=query_id)
    try:
        if fault := fault_of(call, sandbox, options.timeout_seconds, building=False):
            raise fault
        return parse(output.content(), [query_id], CONTRACT)[0]
    except Rejection as fault:
        record.blame(row, fault)
        if fault.reason is Reason.OUT_OF_MEMORY:
            raise
        return None


def _tidying(folder: Path, seconds: float) -> Callable[[], None] | None:
    """Remove the last output. If more was left there, return the work of removing it, for the next clock."""
    with suppress(OSError):
        (folder / Taken.NAME).unlink(missing_ok=True)
        with os.scandir(folder) as listing:
            if next(listing, None) is None and folder.stat().st_mode & 0o700 == 0o700:
                return None
    return partial(trees.clear, folder, seconds)


def _with_known_documents(
    bench: Bench, record: Record, answers: list[tuple[dict[str, Any], Ranking]]
) -> list[Ranking]:
    rows, valid = bench.documents.rows(ranking for _, ranking in answers), []
    for row, ranking in answers:
        try:
            check_documents(ranking, rows, CONTRACT)
            valid.append(ranking)
        except Rejection as fault:
            record.blame(row, fault)
    return valid
