"""Usage: run.sh --index-dir DIR --queries FILE --output FILE"""

import json
import sys

from engine import search
from index import Index
from output import write_results


def main() -> None:
    options = dict(zip(sys.argv[1::2], sys.argv[2::2], strict=False))
    if options.keys() != {"--index-dir", "--queries", "--output"}:
        sys.exit(__doc__)
    index = Index(options["--index-dir"])
    with open(f"{index.folder}/depth.json", "rb") as file:
        depth = json.load(file)
    query_ids, queries = index.read_queries(options["--queries"])
    write_results(options["--output"], index, query_ids, search(index, queries, **depth))


if __name__ == "__main__":
    main()
