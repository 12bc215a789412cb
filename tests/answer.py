"""A plain, exact submission for any of the three tasks on tiny data. It runs in the sandbox."""

import json
import math
import os
import struct
import sys
from collections import Counter
from pathlib import Path

arguments = dict(zip(sys.argv[1::2], map(Path, sys.argv[2::2]), strict=True))
DATA = Path(os.environ["DATA_DIR"])


def read(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def line(query, ranked):
    return {
        "query_id": query["query_id"],
        "results": [{"doc_id": doc, "score": score} for doc, score in ranked],
    }


def dense():
    raw = arguments["--query-vectors"].read_bytes()
    layout = struct.Struct(f"<{len(raw) // 4}f")
    rows = layout.iter_unpack((DATA / "vectors.f32").read_bytes())
    scores = [sum(a * b for a, b in zip(row, layout.unpack(raw), strict=True)) for row in rows]
    pairs = zip((record["doc_id"] for record in read(DATA / "metadata.jsonl")), scores, strict=True)
    yield line(read(arguments["--query-metadata"])[0], sorted(pairs, key=lambda pair: -pair[1])[:3])


def sparse():
    documents = {record["doc_id"]: set(record["terms"]) for record in read(DATA / "corpus.jsonl")}
    df = Counter(term for terms in documents.values() for term in terms)
    for query in read(arguments["--queries"]):
        shared = {doc: terms.intersection(query["terms"]) for doc, terms in documents.items()}
        scores = {
            doc: round(sum(math.log1p(len(documents) / df[t]) for t in terms), 6)
            for doc, terms in shared.items()
            if terms
        }
        yield line(query, sorted(scores.items(), key=lambda pair: (-pair[1], pair[0]))[:100])


def alignment():
    documents = read(DATA / "corpus.jsonl")
    for query in read(arguments["--queries"]):
        words = set(query["text"].split())
        others = [record for record in documents if record["text"].lower() != query["text"].lower()]
        yield line(
            query, [(max(others, key=lambda record: len(words & set(record["text"].split())))["_id"], 1)]
        )


lines = list(
    dense() if "--query-vectors" in arguments else alignment() if "--doc-vectors" in arguments else sparse()
)
results = lines[0]["results"]
exec(Path(__file__).with_name("edit.py").read_text())
arguments["--output"].write_text("".join(json.dumps(record) + "\n" for record in lines))
