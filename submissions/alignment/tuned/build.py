"""Fits `tuned` to the corpus and the public queries, and exports the backbone where that is faster."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import task
from encoder import EncoderSettings, load_encoder
from encoders import EXPORT_FOLDER, TextEncoder
from export import plain_tokenizer, try_export
from fit import Examples, Words, fit_engine, fit_evidence, fit_words, read_examples

CHECKED_TEXTS = 8


def encode_corpus(
    folder: Path, settings: EncoderSettings, corpus: task.Corpus, examples: Examples, index: Path
) -> tuple[TextEncoder, np.ndarray, Words]:
    """The encoder that run.sh uses, so that the fit sees its rounding, its vectors, and the words."""
    # Eager attention in float32 is what traces into plain ONNX operators.
    original = load_encoder(folder, replace(settings, device="cpu", dtype="float32", attention="eager"))
    samples = examples.queries.texts[:CHECKED_TEXTS] + corpus.texts[:CHECKED_TEXTS]
    tables = (layer for layer in original.model.modules() if hasattr(layer, "num_embeddings"))
    embeddings = next(tables).weight.numpy()  # a model's first table is that of its word pieces
    with ThreadPoolExecutor(1) as pool:  # the export keeps only one CPU busy
        words = pool.submit(fit_words, corpus, examples.queries.texts, plain_tokenizer(original), embeddings)
        encoder = try_export(original, folder, settings, samples, index / EXPORT_FOLDER) or load_encoder(
            folder, settings
        )
        return encoder, encoder.encode(corpus.texts, queries=False), words.result()


def main() -> None:
    arguments = task.build_arguments()
    arguments.index_dir.mkdir(parents=True, exist_ok=True)
    corpus = task.read_corpus(arguments.doc_vectors, arguments.corpus)
    examples = read_examples(arguments.doc_vectors.with_name("validation"), corpus)
    encoder, encoded, words = encode_corpus(*task.backbone(), corpus, examples, arguments.index_dir)
    evidence = fit_evidence(corpus, encoded, words)
    vectors = encoder.encode(examples.queries.texts, queries=True)
    fit_engine(corpus, evidence, examples, vectors).save(arguments.index_dir)


if __name__ == "__main__":
    main()
