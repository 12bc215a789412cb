"""Fits `tuned` to the corpus and the public queries, and exports the backbone where that is faster."""

from dataclasses import replace
from pathlib import Path

import task
from encoder import EncoderSettings, load_encoder
from encoders import EXPORT_FOLDER, TextEncoder
from export import plain_tokenizer, try_export
from fit import Encoded, Examples, fit_engine, fit_evidence, read_examples

CHECKED_TEXTS = 8


def encode_corpus(
    folder: Path, settings: EncoderSettings, corpus: task.Corpus, examples: Examples, index: Path
) -> tuple[TextEncoder, Encoded]:
    """The encoder that run.sh uses, so that the fit sees its rounding, and what it makes of the corpus."""
    # Eager attention in float32 is what traces into plain ONNX operators.
    original = load_encoder(folder, replace(settings, device="cpu", dtype="float32", attention="eager"))
    samples = examples.queries.texts[:CHECKED_TEXTS] + corpus.texts[:CHECKED_TEXTS]
    encoder = try_export(original, folder, settings, samples, index / EXPORT_FOLDER) or load_encoder(
        folder, settings
    )
    tables = (layer for layer in original.model.modules() if hasattr(layer, "num_embeddings"))
    embeddings = next(tables).weight.float().cpu().numpy()  # a model's first table is that of its word pieces
    return encoder, Encoded(
        encoder.encode(corpus.texts, queries=False), plain_tokenizer(original), embeddings
    )


def main() -> None:
    arguments = task.build_arguments()
    arguments.index_dir.mkdir(parents=True, exist_ok=True)
    corpus = task.read_corpus(arguments.doc_vectors, arguments.corpus)
    examples = read_examples(arguments.doc_vectors.with_name("validation"), corpus)
    encoder, encoded = encode_corpus(*task.backbone(), corpus, examples, arguments.index_dir)
    evidence = fit_evidence(corpus, examples.queries.texts, encoded)
    vectors = encoder.encode(examples.queries.texts, queries=True)
    fit_engine(corpus, evidence, examples, vectors).save(arguments.index_dir)


if __name__ == "__main__":
    main()
