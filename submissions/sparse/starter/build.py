"""Builds the starter's index: document ids, a dictionary, and every term's postings."""

import argparse
import json
from array import array
from collections import defaultdict
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", type=Path, required=True)
    parser.add_argument("--index-dir", type=Path, required=True)
    args = parser.parse_args()
    args.index_dir.mkdir(parents=True, exist_ok=True)

    postings: defaultdict[str, array[int]] = defaultdict(lambda: array("I"))
    with args.corpus.open("rb") as corpus, (args.index_dir / "doc_ids.txt").open("w") as doc_ids:
        for row, document in enumerate(json.loads(line) for line in corpus if line.strip()):
            # Escaped as in JSON, so that an id with a line break still takes one line.
            doc_ids.write(json.dumps(document["doc_id"])[1:-1] + "\n")
            for term in dict.fromkeys(document["terms"]):
                postings[term].append(row)

    dictionary, start = {}, 0
    with (args.index_dir / "postings.u32").open("wb") as file:
        for term, rows in postings.items():
            rows.tofile(file)
            dictionary[term] = start, len(rows)
            start += len(rows)
        if not postings:
            file.write(bytes(4))  # An empty file cannot be mapped.
    (args.index_dir / "dictionary.json").write_text(json.dumps(dictionary))


if __name__ == "__main__":
    main()
