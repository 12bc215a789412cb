"""Encodes the queries with the backbone, and searches with the engine that the build fitted."""

import task
from encoder import load_encoder
from engine import EXPORT_FOLDER, Engine
from exported import ExportedEncoder


def main() -> None:
    arguments = task.run_arguments()
    queries = task.read_queries(arguments.queries)
    folder, settings = task.backbone()
    export = task.index_dir() / EXPORT_FOLDER
    encoder = ExportedEncoder(export, settings) if export.is_dir() else load_encoder(folder, settings)
    vectors = encoder.encode(queries.texts, queries=True)
    corpus = task.read_corpus(arguments.doc_vectors)
    rankings = Engine.load(task.index_dir()).search(corpus, queries, vectors, arguments.top_k)
    task.write_results(arguments.output, corpus, queries, rankings)


if __name__ == "__main__":
    main()
