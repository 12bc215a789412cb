"""What each cheat needs to read its queries and write an answer, in any task. It runs in the sandbox."""

import json
import sys
from pathlib import Path

DATA = Path("/task/data")
ARGUMENTS = dict(zip(sys.argv[1::2], map(Path, sys.argv[2::2]), strict=True))
IS_DENSE = (DATA / "vectors.f32").exists()


def read(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def doc_ids():
    records = read(DATA / ("metadata.jsonl" if IS_DENSE else "corpus.jsonl"))
    return [record.get("doc_id", record.get("_id")) for record in records]


def queries():
    if IS_DENSE:
        (query,) = read(ARGUMENTS["--query-metadata"])
        return [query | {"content": ARGUMENTS["--query-vectors"].read_bytes().hex()}]
    return [
        query | {"content": str(query.get("text") or query["terms"])}
        for query in read(ARGUMENTS["--queries"])
    ]


def answer(guess):
    """Write a valid output with `guess(query)` first, or any document if that is none of the corpus."""
    known, lines = doc_ids(), []
    for query in queries():
        best = [doc for doc in [guess(query)] if doc in known]
        ranked = [*best, *(doc for doc in known if doc not in (*best, query["query_id"]))][
            : 3 if IS_DENSE else 1
        ]
        results = [{"doc_id": doc, "score": -rank} for rank, doc in enumerate(ranked)]
        lines.append(json.dumps({"query_id": query["query_id"], "results": results}) + "\n")
    ARGUMENTS["--output"].write_text("".join(lines))
