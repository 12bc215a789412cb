"""Fits the ridge baseline: from the backbone's vectors of the documents to their fixed vectors."""

import task
from encoder import load_encoder
from linear_map import LinearMap


def main() -> None:
    arguments = task.build_arguments()
    corpus = task.read_corpus(arguments.doc_vectors, arguments.corpus)
    encoded = load_encoder(*task.backbone()).encode(corpus.texts, queries=False, progress=True)
    LinearMap.fit(encoded, corpus.vectors).save(arguments.index_dir)


if __name__ == "__main__":
    main()
