"""One call of run.sh: read the query files, search, write the output."""

import argparse
import json
import os
from typing import NoReturn

import numpy as np
from search import Searcher


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(message)


class Calls:
    def __init__(self, index_dir: str) -> None:
        self.searcher = Searcher(index_dir)
        self.parser = _Parser(add_help=False)
        for name in ("index-dir", "query-vectors", "query-metadata", "query-config", "output"):
            self.parser.add_argument(f"--{name}", required=True)
        self.parser.add_argument("--top-k", type=int, default=3)

    def answer(self, working_folder: str, arguments: list[str]) -> None:
        options = self.parser.parse_args(arguments)
        if options.top_k < 1:
            raise ValueError(f"--top-k is {options.top_k}; it must be at least 1")
        corpus = self.searcher.corpus
        with open(os.path.join(working_folder, options.query_metadata), "rb") as file:
            queries = [json.loads(line) for line in file if line.strip()]
        with open(os.path.join(working_folder, options.query_vectors), "rb") as file:
            values = np.frombuffer(file.read(), "<f4")
        if len(values) != len(queries) * corpus.dimension or not np.isfinite(values).all():
            raise ValueError(
                f"{options.query_vectors} must hold {len(queries)} x {corpus.dimension} finite numbers"
            )
        vectors = values.reshape(-1, corpus.dimension)

        with open(os.path.join(working_folder, options.output), "w") as output:
            for query in queries:
                rows, scores = self.searcher.search(vectors[query["row_id"]], options.top_k)
                ranked = zip(corpus.doc_ids(rows), scores.tolist(), strict=True)
                results = [{"doc_id": doc_id, "score": score} for doc_id, score in ranked]
                output.write(json.dumps({"query_id": query["query_id"], "results": results}) + "\n")
