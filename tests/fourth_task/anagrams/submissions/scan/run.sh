#!/usr/bin/env python
"""Compares a query with one word after another, and gives up after the first hundred."""

import json
import sys

with open("/task/data/corpus.jsonl") as corpus, open(sys.argv[2]) as queries, open(sys.argv[4], "w") as output:
    words = [json.loads(line)["doc_id"] for line in corpus][:100]
    for query in map(json.loads, queries):
        found = [{"doc_id": word, "score": 1} for word in words if sorted(word) == sorted(query["text"])]
        print(json.dumps({"query_id": query["query_id"], "results": found[:1]}), file=output)
