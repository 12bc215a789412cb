"""Encodes the queries with the backbone, and searches with the engine that the build fitted."""

import os

import encoders
import task
from engine import Engine


def main() -> None:
    arguments = task.run_arguments()
    queries = task.read_queries(arguments.queries)
    folder, settings = task.backbone()
    encoder = encoders.load(folder, task.index_dir() / encoders.EXPORT_FOLDER, settings)
    vectors = encoder.encode(queries.texts, queries=True)
    corpus = task.read_corpus(arguments.doc_vectors)
    rankings = Engine.load(task.index_dir()).search(corpus, queries, vectors, arguments.top_k)
    task.write_results(arguments.output, corpus, queries, rankings)
    os._exit(0)  # taking torch down in order would add half a second


if __name__ == "__main__":
    main()
