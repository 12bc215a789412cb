"""Real embeddings for the dense task: lines of real prose, encoded by all-MiniLM-L6-v2."""

from pathlib import Path

import numpy as np

from benchmarks.data import minilm, prose

_DOCUMENTS, _DOCUMENT_WORDS = 500_000, 12
_QUERIES, _QUERY_WORDS = 3000, 7


def write(folder: Path, cache: Path, seed: int) -> None:
    """Write `doc.npy` and `queries.npy`. The queries are shorter lines, from other places in the text."""
    words = [word for words in prose.words_by_package(cache).values() for word in words]
    starts = np.random.default_rng(seed).permutation(
        np.arange(0, len(words) - _DOCUMENT_WORDS, _DOCUMENT_WORDS)
    )
    tokenizer, unused = minilm.tokenizer(), iter(starts.tolist())
    for name, wanted, length in (("doc", _DOCUMENTS, _DOCUMENT_WORDS), ("queries", _QUERIES, _QUERY_WORDS)):
        lines: dict[str, None] = {}
        while len(lines) < wanted:  # manuals repeat themselves
            start = next(unused)
            lines[" ".join(words[start : start + length]).lower()] = None
        pieces = [tokenizer.encode(line, add_special_tokens=False).ids for line in lines]
        np.save(folder / name, minilm.encode(pieces))
