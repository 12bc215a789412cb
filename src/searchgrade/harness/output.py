"""Taking a submission's output and checking it against the contract. Nothing in it is trusted.

A handout's check.sh runs a copy of this module, so it needs only the standard library.
"""

import errno
import io
import json
import os
import stat
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from itertools import pairwise
from pathlib import Path
from typing import Any

from searchgrade.errors import Reason, Rejection
from searchgrade.formats.lines import MAX_ID_CHARACTERS

MAX_LINE_BYTES = 1 << 20


class Ties(Enum):
    CORPUS_ORDER = "in corpus order"
    ASCENDING_ID = "by ascending id"


@dataclass(frozen=True)
class Contract:
    """How many results a query may have, and how equal scores are ordered."""

    fewest: int
    most: int
    ties: Ties
    tie_tolerance: float = 0.0


@dataclass(frozen=True)
class Ranking:
    """One line of an output."""

    query_id: str
    line: int
    doc_ids: list[str]
    scores: list[float]


def _invalid(cause: str, line: int | None = None) -> Rejection:
    return Rejection(Reason.INVALID_OUTPUT, f"Output line {line}: {cause}." if line else f"{cause}.")


def take_output(folder: Path, name: str, max_bytes: int, *, alone: bool) -> bytes:
    """Return the file's bytes as they are now. A link is not followed, and a FIFO is not waited for."""
    try:
        descriptor = os.open(folder / name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        try:
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode):
                raise _invalid("The output is not a regular file")
            if status.st_size > max_bytes:
                raise _invalid(f"The output has {status.st_size:,} bytes, and the limit is {max_bytes:,}")
            content = os.read(descriptor, status.st_size)
        finally:
            os.close(descriptor)
        if alone:
            with os.scandir(folder) as listing:
                if other := next((entry.name for entry in listing if entry.name != name), None):
                    raise _invalid(f"The output folder may hold only the output, and also holds {other!r}")
    except OSError as error:
        causes = {
            errno.ENOENT: "No output had been written when run.sh exited",
            errno.ELOOP: "The output is a symbolic link",
            errno.ENXIO: "The output is not a regular file",
            errno.EACCES: "The output may not be read",
        }
        if error.errno in (errno.EMFILE, errno.ENFILE, errno.ENOMEM):  # the only ones that are ours
            raise
        raise _invalid(
            causes.get(error.errno or 0, f"The output cannot be read ({error.strerror})")
        ) from error
    return content


class OutputCopy:
    """A call's output, copied at its exit. A fault in it waits, since the call's own comes first."""

    NAME = "results.jsonl"

    def __init__(self, folder: Path, max_bytes: int, *, alone: bool) -> None:
        self._take = lambda: take_output(folder, self.NAME, max_bytes, alone=alone)
        self._result: bytes | Rejection = b""

    def take(self) -> None:
        try:
            self._result = self._take()
        except Rejection as fault:
            self._result = fault

    def content(self) -> bytes:
        if isinstance(self._result, Rejection):
            raise self._result
        return self._result


def parse(
    content: bytes, query_ids: Sequence[str], contract: Contract, loads: Callable[[bytes], Any]
) -> list[Ranking]:
    """Return the rankings, after checking all that needs no corpus. `check_documents` does the rest.

    `loads` parses a line of JSON, and must refuse NaN and infinity.
    """
    stream, rankings = io.BytesIO(content), []
    for number, query_id in enumerate(query_ids, 1):
        line = stream.readline(MAX_LINE_BYTES + 1)
        try:
            if not line:
                raise ValueError(f"the file ends before query {query_id!r}")
            rankings.append(Ranking(query_id, number, *_parse_line(line, query_id, contract, loads)))
        except ValueError as error:
            raise _invalid(str(error), number) from error
    rest = stream.read(MAX_LINE_BYTES)
    if rest.strip() or stream.read(1):
        raise _invalid(f"there are only {len(query_ids)} queries, so this line is extra", len(query_ids) + 1)
    return rankings


def _parse_line(
    line: bytes, query_id: str, contract: Contract, loads: Callable[[bytes], Any]
) -> tuple[list[str], list[float]]:
    if len(line) > MAX_LINE_BYTES:
        raise ValueError(f"a line may have at most {MAX_LINE_BYTES:,} bytes")
    try:
        record = loads(line)
    except json.JSONDecodeError as error:
        hint = "; NaN and Infinity are not finite numbers" if b"NaN" in line or b"Infinity" in line else ""
        if line.rstrip().endswith((b"{", b"[", b",")):
            hint = "; it looks pretty-printed, and each query must take one line"
        quoted = _shown(line[:200].decode(errors="replace").rstrip())
        raise ValueError(f"this is not JSON ({error.msg}{hint}): {quoted}") from error
    if type(record) is not dict or type(results := record.get("results")) is not list:
        raise ValueError("expected an object with `query_id` and a list of `results`")
    if record.get("query_id") != query_id:
        raise ValueError(f"expected query {query_id!r}, found {_shown(record.get('query_id'))}")
    if not contract.fewest <= len(results) <= contract.most:
        allowed = "exactly" if contract.fewest == contract.most else "at most"
        raise ValueError(f"there are {len(results)} results, and {allowed} {contract.most} are allowed")
    hits: dict[str, float] = {}
    for rank, result in enumerate(results, 1):
        doc, score = (result.get("doc_id"), result.get("score")) if type(result) is dict else (None, None)
        if type(doc) is not str or len(doc) > MAX_ID_CHARACTERS:
            raise ValueError(f"result {rank} has {_shown(doc)} for `doc_id`, which is no id of the corpus")
        if type(score) is not float and type(score) is not int:
            raise ValueError(f"result {rank} has {_shown(score)} for `score`, which is not a finite number")
        if doc in hits:
            raise ValueError(f"result {rank} repeats {_shown(doc)}")
        hits[doc] = float(score)
    return list(hits), list(hits.values())


def _shown(value: Any) -> str:
    return f"a {type(value).__name__}" if type(value) in (list, dict) else f"{value!r:.80}"


def check_documents(
    ranking: Ranking, rows: Mapping[str, int], contract: Contract, excluded: Sequence[str] = ()
) -> None:
    for doc in ranking.doc_ids:
        if doc not in rows:
            raise _invalid(f"{_shown(doc)} is an unknown id, not in the corpus", ranking.line)
        if doc in excluded:
            raise _invalid(f"{_shown(doc)} is excluded, as it has the query's id or text", ranking.line)
    place: Callable[[str], Any] = rows.__getitem__ if contract.ties is Ties.CORPUS_ORDER else str
    for rank, ((above, high), (below, low)) in enumerate(
        pairwise(zip(ranking.doc_ids, ranking.scores, strict=True)), 2
    ):
        if low - high > contract.tie_tolerance:
            raise _invalid(f"the score increases at result {rank}, so the order is wrong", ranking.line)
        if high - low <= contract.tie_tolerance and place(above) > place(below):
            raise _invalid(
                f"results {rank - 1} and {rank} tie, and ties go {contract.ties.value}", ranking.line
            )
