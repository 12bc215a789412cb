"""`searchgrade export`: a ranking as a TREC run file."""

import re
import sys
from pathlib import Path
from urllib.parse import quote

import pyarrow.parquet as pq

from searchgrade.errors import GradingError
from searchgrade.results.stored import StoredResult

_UNWRITABLE = re.compile(r"[\s\x00-\x1f\x7f-\x9f]")


def _word(text: str) -> str:
    return _UNWRITABLE.sub(lambda match: quote(match[0]), text)


def main(result: Path, role: str, round_number: int | None) -> int:
    details = StoredResult.load(result).details
    table = pq.read_table(result / "rankings.parquet", filters=[("role", "=", role)])
    rounds = sorted(table["round"].unique().to_pylist())
    if round_number is None and rounds:
        round_number = details["metrics"].get("scored_round", next(filter(None, rounds), 0))
    if round_number not in rounds:
        raise GradingError(
            f"{result} has no ranking by {role!r} for that round. Its rounds: {rounds or 'none'}."
        )
    tag, escaped = _word(details["submission"] if role == "candidate" else role), False
    table = table.filter(table["round"].to_numpy() == round_number)
    for query, doc, rank in zip(
        *(table[name].to_pylist() for name in ("query_id", "doc_id", "rank")), strict=True
    ):
        escaped |= bool(_UNWRITABLE.search(query + doc))
        # trec_eval breaks ties its own way, so it is given scores that keep the ranks.
        sys.stdout.write(f"{_word(query)} Q0 {_word(doc)} {rank} {-rank} {tag}\n")
    if escaped:
        print("White space in ids was percent-encoded. Do the same in the qrels.", file=sys.stderr)
    return 0
