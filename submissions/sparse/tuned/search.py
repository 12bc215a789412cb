"""Usage: run.sh --index-dir DIR --queries FILE --output FILE"""

import gc
import os
import sys


def main() -> None:
    # Collecting garbage while NumPy loads, and tearing it down at exit, would add a third to the start.
    gc.disable()
    import json

    from engine import search
    from index import Index
    from output import write_results
    from queries import read_queries
    from sweeping import Sweep

    options = dict(zip(sys.argv[1::2], sys.argv[2::2], strict=False))
    if options.keys() != {"--index-dir", "--queries", "--output"}:
        sys.exit(__doc__)
    index = Index(options["--index-dir"])
    with open(f"{options['--index-dir']}/depth.json", "rb") as file:
        sweep = json.load(file, object_hook=lambda fields: Sweep(**fields))
    query_ids, queries = read_queries(options["--queries"], index)
    write_results(options["--output"], index, query_ids, search(index, queries, sweep))
    os._exit(0)


if __name__ == "__main__":
    main()
