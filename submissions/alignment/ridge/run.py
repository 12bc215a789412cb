"""Searches the fixed vectors with the backbone's query vectors, carried over by the ridge map."""

import task
from encoder import load_encoder
from linear_map import LinearMap


def main() -> None:
    arguments = task.run_arguments()
    corpus = task.read_corpus(arguments.doc_vectors)
    queries = task.read_queries(arguments.queries)
    ridge = LinearMap.load(task.index_dir())
    vectors = task.unit(ridge(load_encoder(*task.backbone()).encode(queries.texts, queries=True)))
    rankings = task.exact_search(corpus, queries, vectors, arguments.top_k)
    task.write_results(arguments.output, corpus, queries, rankings)


if __name__ == "__main__":
    main()
