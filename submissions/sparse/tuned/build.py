"""Builds the index, and chooses how deep to search it."""

import argparse
from pathlib import Path

from calibrate import choose_depth
from index import Index
from indexer import write_index
from queries import read_queries


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", type=Path, required=True)
    parser.add_argument("--index-dir", type=Path, required=True)
    args = parser.parse_args()
    args.index_dir.mkdir(parents=True, exist_ok=True)
    write_index(args.corpus, args.index_dir)
    index = Index(str(args.index_dir))
    public = args.corpus.parent / "validation" / "queries.jsonl"
    depth = choose_depth(index, read_queries(str(public), index)[1] if public.exists() else None)
    (args.index_dir / "depth.json").write_text(depth.to_json())
    print("Search depth:", depth.to_json())


if __name__ == "__main__":
    main()
