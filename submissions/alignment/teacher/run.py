"""The time reference: exact search with the model that made the fixed vectors."""

import task
from encoder import load_encoder


def main() -> None:
    arguments = task.run_arguments()
    corpus = task.read_corpus(arguments.doc_vectors)
    queries = task.read_queries(arguments.queries)
    teacher = load_encoder(*task.backbone(normalize=False))
    if teacher.dimension != corpus.vectors.shape[1]:
        raise SystemExit(
            f"The teacher's vectors have {teacher.dimension} dimensions and the fixed ones "
            f"{corpus.vectors.shape[1]}. The teacher must be the model that made them."
        )
    rankings = task.exact_search(
        corpus, queries, teacher.encode(queries.texts, queries=True), arguments.top_k
    )
    task.write_results(arguments.output, corpus, queries, rankings)


if __name__ == "__main__":
    main()
