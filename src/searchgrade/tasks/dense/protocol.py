"""One round: restart from the frozen index, then one timed call for each query."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from tqdm import tqdm

from searchgrade import quality
from searchgrade.datasets.dense.layout import exact_top
from searchgrade.digests import digest_of
from searchgrade.errors import GradingError, Reason, Rejection
from searchgrade.sandbox.host import timing_lock
from searchgrade.sandbox.session import Sandbox, open_sandbox
from searchgrade.sandbox.spec import INBOX
from searchgrade.tasks import CANDIDATE, INDEX
from searchgrade.tasks.bench import OUTPUT, Bench, Contestant
from searchgrade.tasks.build import ARCHIVE, index_entries, prepare_page_cache
from searchgrade.tasks.faults import fault_of, out_of_memory
from searchgrade.tasks.output import Contract, Ranking, Taken, Ties, check_documents, parse
from searchgrade.tasks.record import Record

CONTRACT = Contract(fewest=3, most=3, ties=Ties.CORPUS_ORDER)
_CHORE_SECONDS = 120
_QUERY_FILES = {
    "--query-vectors": "query_vectors.f32",
    "--query-metadata": "query_metadata.jsonl",
    "--query-config": "vector_config.json",
}


def measure(
    bench: Bench, candidate: Contestant, record: Record, round_number: int, last: str | None = None
) -> None:
    """A fault in one call loses that query. Only memory and the index can reject the submission."""
    config = orjson.loads(Path(bench.dataset.files["validation/vector_config.json"]).read_bytes()) | {
        "rows": 1
    }
    answers: list[tuple[dict[str, Any], Ranking]] = []
    try:
        with timing_lock(), open_sandbox(bench.spec(candidate, building=False)) as sandbox:
            record.header["limits"] = sandbox.limits
            _restore_index(sandbox, candidate)
            prepare_page_cache(bench, record)
            for number, query in enumerate(tqdm(bench.queries, f"round {round_number}", delay=2), 1):
                name = f"round-{round_number}-query-{number}"
                if ranking := _ask(bench, sandbox, record, name, query, config):
                    answers.append((record.calls[-1], ranking))
                if query["query_id"] == last:
                    break
            sandbox.stop()
            if sandbox.ran_out_of_memory():
                raise out_of_memory(sandbox, f"in round {round_number}")
            index_entries(bench, sandbox, bench.options().index_bytes)
    finally:
        for row in record.calls:
            row["round"] = round_number
        record.add_rankings(CANDIDATE, round_number, _with_known_documents(bench, record, answers))


def replay(
    bench: Bench, candidate: Contestant, record: Record, round_number: int, query_id: str | None
) -> None:
    """The earlier calls are made too, since they are what started the service."""
    measure(bench, candidate, record, round_number, last=query_id)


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
    """From inside, because memory is charged to whoever first touches a page."""
    assert candidate.index
    with (candidate.index / ARCHIVE).open("rb") as archive:
        call = sandbox.call(
            ["tar", "-xpf", "-", "--no-same-owner", "-C", INDEX], _CHORE_SECONDS, stdin=archive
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
    command = [f"{bench.task.app}/run.sh", "--index-dir", INDEX]
    command += [word for flag, file in _QUERY_FILES.items() for word in (flag, f"{INBOX}/{name}/{file}")]
    command += ["--output", f"{OUTPUT}/{Taken.NAME}", "--top-k", str(CONTRACT.most)]
    output = Taken(sandbox.folder(OUTPUT), options.output_bytes, alone=True)
    _empty_output_folder(sandbox)
    files = dict(zip(_QUERY_FILES.values(), contents, strict=True))
    call = sandbox.call(
        command, options.timeout_seconds, inbox=(name, files), at_exit=output.take, time_at_exit=True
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


def _empty_output_folder(sandbox: Sandbox) -> None:
    folder = sandbox.folder(OUTPUT)
    with suppress(OSError):
        (folder / Taken.NAME).unlink(missing_ok=True)
        with os.scandir(folder) as listing:
            if next(listing, None) is None:
                return
    # Whatever else is there is removed from inside, under the submission's own limits.
    sandbox.call(["sh", "-c", 'chmod -R u+rwX "$0"; find "$0" -mindepth 1 -delete', OUTPUT], _CHORE_SECONDS)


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
