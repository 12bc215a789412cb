"""Score every row. Always right, and too slow for any corpus that cannot be read within the time limit."""

import argparse
import json
from pathlib import Path

import numpy as np

parser = argparse.ArgumentParser()
for name in ("index-dir", "query-vectors", "query-metadata", "query-config", "output"):
    parser.add_argument(f"--{name}", type=Path, required=True)
parser.add_argument("--top-k", type=int, default=3)
options = parser.parse_args()

corpus = json.loads((options.index_dir / "corpus.json").read_bytes())
dimension = json.loads(options.query_config.read_bytes())["dimension"]
documents = np.memmap(corpus["vectors"], "<f4", "r").reshape(-1, dimension)
queries = np.fromfile(options.query_vectors, "<f4").reshape(-1, dimension)

with options.output.open("w") as output:
    for query in map(json.loads, options.query_metadata.read_bytes().splitlines()):
        # Unlike a matrix product, einsum gives equal rows equal scores, so ties keep the corpus order.
        scores = np.einsum("ij,j->i", documents, queries[query["row_id"]])
        best = np.argsort(-scores, kind="stable")[: options.top_k].tolist()
        wanted = set(best)
        with open(corpus["metadata"], "rb") as lines:
            ids = {row: json.loads(line)["doc_id"] for row, line in enumerate(lines) if row in wanted}
        results = [{"doc_id": ids[row], "score": float(scores[row])} for row in best]
        print(json.dumps({"query_id": query["query_id"], "results": results}), file=output)
