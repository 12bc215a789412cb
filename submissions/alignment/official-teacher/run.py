"""The time reference on the official data. It does all the work that the benchmark's own does.

That is more than the search needs, and is what makes our time gate the benchmark's.
"""

import hashlib
from collections.abc import Iterator

import numpy as np
import task


def encode(texts: list[str]) -> np.ndarray:
    """FlagEmbedding encodes its first batch twice, to see whether it fits into memory."""
    try:
        from FlagEmbedding import FlagLLMModel
    except ModuleNotFoundError as error:
        raise SystemExit(f"{error}. Install FlagEmbedding for the interpreter in `python`.") from None
    folder, settings = task.backbone()
    model = FlagLLMModel(
        str(folder),
        use_fp16=settings.dtype == "float16",
        use_bf16=settings.dtype == "bfloat16",
        devices=["cuda:0" if settings.device == "cuda" else "cpu"],
    )
    prompted = [settings.prompt + text for text in texts]
    vectors = model.encode_queries(prompted, settings.batch_size, settings.max_tokens or None)
    return np.asarray(vectors, np.float32)


def rank_in_full(corpus: task.Corpus, queries: task.Texts, top_k: int) -> Iterator[task.Ranking]:
    """Sorts every document for each query, and only then strikes out the excluded ones."""
    table = encode(queries.texts) @ corpus.vectors.T
    for scores, excluded in zip(table, corpus.excluded(queries), strict=True):
        order = np.argsort(-scores, kind="stable")
        rows = np.array([row for row in map(int, order) if row not in excluded][:top_k], np.intp)
        yield rows, scores[rows]


def main() -> None:
    arguments = task.run_arguments()
    with arguments.doc_vectors.open("rb") as file:
        print("The vectors' SHA-256 is", hashlib.file_digest(file, "sha256").hexdigest())
    corpus, queries = task.read_corpus(arguments.doc_vectors), task.read_queries(arguments.queries)
    if not np.isfinite(corpus.vectors).all():
        raise SystemExit(f"{arguments.doc_vectors} holds NaN or infinity.")
    task.write_results(arguments.output, corpus, queries, rank_in_full(corpus, queries, arguments.top_k))


if __name__ == "__main__":
    main()
