"""Builds the index, and chooses how deep to search it."""

import argparse
import json
import os
from pathlib import Path

from calibrate import choose_sweep
from index import Index
from indexer import read_corpus, write_index
from queries import read_queries
from relevance import read_labels


def calibrate(folder: Path, public: Path, doc_ids: list[str]) -> str:
    index, asked, sweep = Index(str(folder)), public / "queries.jsonl", None
    if len(index.df):
        query_ids, queries = read_queries(str(asked) if asked.exists() else os.devnull, index)
        sweep = choose_sweep(index, queries, read_labels(public / "qrels.tsv", query_ids, doc_ids))
    (folder / "depth.json").write_text(depth := json.dumps(sweep, default=vars))
    return depth


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", type=Path, required=True)
    parser.add_argument("--index-dir", type=Path, required=True)
    args = parser.parse_args()
    args.index_dir.mkdir(parents=True, exist_ok=True)
    doc_ids = write_index(*read_corpus(args.corpus), args.index_dir)
    print("Search depth:", calibrate(args.index_dir, args.corpus.parent / "validation", doc_ids))


if __name__ == "__main__":
    main()
