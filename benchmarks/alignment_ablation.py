"""Accuracy@1 of the alignment task's `tuned`, whole and without each half, refitting its ranker each time.

    python benchmarks/alignment_ablation.py DATASET BACKBONE [--settings JSON]

DATASET is a folder in the task's layout, with validation/ and hidden/. BACKBONE is a model folder.
"""

import argparse
import json
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

TUNED = Path(__file__).resolve().parents[1] / "submissions" / "alignment" / "tuned"


def main(dataset: Path, backbone: Path, settings: str = "{}") -> None:
    # The submission is a folder of scripts, not a package.
    sys.path.insert(0, str(TUNED))
    from build import encode_corpus
    from encoder import EncoderSettings
    from fit import fit_engine, fit_evidence, read_examples, read_split
    from task import read_corpus

    corpus = read_corpus(dataset / "doc.npy")
    public, hidden = read_examples(dataset / "validation", corpus), read_split(dataset / "hidden", corpus)
    if not hidden.relevant:
        raise SystemExit(f"{dataset / 'hidden'} has no queries to measure with.")
    with tempfile.TemporaryDirectory() as index:
        encoder, encoded, words = encode_corpus(
            backbone, EncoderSettings(**json.loads(settings)), corpus, public, Path(index)
        )
        public_vectors = encoder.encode(public.queries.texts, queries=True)
        hidden_vectors = encoder.encode(hidden.queries.texts, queries=True)
    for name, lent, text in (
        ("tuned", encoded, words),
        ("without its lexical part", encoded, None),
        ("without its encoder", None, replace(words, pieces=None)),
    ):
        evidence = fit_evidence(corpus, lent, text)
        engine = fit_engine(corpus, evidence, public, public_vectors)
        rankings = engine.search(corpus, hidden.queries, hidden_vectors, top_k=1)
        hits = [bool({*rows} & {*right}) for (rows, _), right in zip(rankings, hidden.relevant, strict=True)]
        print(f"{name:26}{sum(hits) / len(hits):.3f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("backbone", type=Path)
    parser.add_argument("--settings", default="{}", help="the encoder's settings, as JSON")
    main(**vars(parser.parse_args()))
