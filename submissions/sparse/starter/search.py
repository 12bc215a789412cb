"""The yardstick: exact search that reads every posting of every query term.

Speed-ups are measured against this algorithm, so it must become neither slower nor smarter.
"""

import argparse
import json
from pathlib import Path

import numpy as np

DEPTH = 100


def read_doc_ids(path: Path) -> list[str]:
    text = path.read_text()
    lines = text.splitlines()
    return [json.loads(f'"{line}"') for line in lines] if "\\" in text else lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--index-dir", type=Path, required=True)
    parser.add_argument("--queries", type=Path, required=True)
    parser.add_argument("--output", type=Path, required=True)
    args = parser.parse_args()

    doc_ids = read_doc_ids(args.index_dir / "doc_ids.txt")
    dictionary = json.loads((args.index_dir / "dictionary.json").read_text())
    postings = np.memmap(args.index_dir / "postings.u32", np.uint32, "r")
    scores = np.zeros(len(doc_ids), np.float64)

    with args.queries.open("rb") as queries, args.output.open("w") as output:
        for query in (json.loads(line) for line in queries if line.strip()):
            scores.fill(0)
            for term in dict.fromkeys(query["terms"]):
                if term in dictionary:
                    start, df = dictionary[term]
                    scores[postings[start : start + df]] += np.float32(np.log1p(len(doc_ids) / df))
            rows = np.flatnonzero(scores > 0)
            if len(rows) > DEPTH:
                found = scores[rows]
                # Every document that ties with the 100th survives, so that the ids decide among them.
                rows = rows[found >= np.partition(found, -DEPTH)[-DEPTH]]
            ranked = sorted(rows.tolist(), key=lambda row: (-scores[row], doc_ids[row]))[:DEPTH]
            results = [{"doc_id": doc_ids[row], "score": float(scores[row])} for row in ranked]
            output.write(json.dumps({"query_id": query["query_id"], "results": results}) + "\n")


if __name__ == "__main__":
    main()
