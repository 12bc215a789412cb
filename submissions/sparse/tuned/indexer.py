"""Turns a corpus into the files that `index.Index` reads."""

import json
from array import array
from collections import defaultdict
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import numpy as np
from index import LINE_TERMS, SIGNATURE_WORDS, ranges

_CHUNK_DOCUMENTS = 8192


def write_index(corpus: Path, folder: Path) -> None:
    doc_ids, names, lengths, terms = _read(corpus)
    df = np.zeros(len(names), np.int64)
    np.add.at(df, terms, 1)
    by_frequency = np.argsort(-df, kind="stable")
    by_id = np.array(sorted(range(len(doc_ids)), key=doc_ids.__getitem__), np.int64)
    df = df[by_frequency]
    # The number after the last term pads the lines.
    term_type = "u2" if len(names) < 2**16 else "u4"

    line_counts = np.maximum(1, -(-lengths[by_id] // LINE_TERMS))
    first_line = np.concatenate([[0], np.cumsum(line_counts)])
    lines = np.full(first_line[-1] * LINE_TERMS, len(names), term_type)
    signatures = np.zeros((len(doc_ids), SIGNATURE_WORDS * 8), np.uint8)
    postings = np.empty(len(terms), np.uint32)
    filled = np.cumsum(df) - df
    for rows, counts, chunk in _chunks(terms, lengths, by_id, np.argsort(by_frequency)):
        lines[ranges(first_line[rows] * LINE_TERMS, counts)] = chunk
        owners = np.repeat(rows, counts)
        bits = np.zeros((len(rows), SIGNATURE_WORDS * 64 + 1), bool)
        bits[owners - rows[0], np.minimum(chunk, SIGNATURE_WORDS * 64)] = True
        signatures[rows] = np.packbits(bits[:, :-1], axis=1, bitorder="little")
        added = np.bincount(chunk, minlength=len(df))
        postings[ranges(filled, added)] = np.sort(chunk << 32 | owners) & 0xFFFFFFFF
        filled += added

    ids, long_ids = _id_table([doc_ids[row] for row in by_id])
    arrays = {"ids": ids, "df": df, "postings": postings, "signatures": signatures, "lines": lines}
    for name, values in {**arrays, "first_line": first_line.astype(np.uint32)}.items():
        values.tofile(folder / f"{name}.bin")
    header = {
        "documents": len(doc_ids),
        "term_type": term_type,
        "id_bytes": ids.itemsize,
        "long_ids": long_ids,
        "terms": [names[term] for term in by_frequency],
    }
    (folder / "header.json").write_text(json.dumps(header))


def _read(corpus: Path) -> tuple[list[str], list[str], np.ndarray, np.ndarray]:
    """Document ids, term names, each document's length, and all their term numbers."""
    numbers: defaultdict[str, int] = defaultdict(count().__next__)
    doc_ids, lengths, terms = [], [], array("I")
    with corpus.open("rb", buffering=1 << 20) as file:
        for line in file:
            if not line.isspace():
                document = json.loads(line.decode())
                own = list(set(map(numbers.__getitem__, document["terms"])))
                doc_ids.append(document["doc_id"])
                lengths.append(len(own))
                terms.fromlist(own)
    return doc_ids, list(numbers), np.array(lengths, np.int64), np.frombuffer(terms, np.uint32)


def _chunks(
    terms: np.ndarray, lengths: np.ndarray, order: np.ndarray, renumbered: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Runs of new row numbers, with their documents' lengths and new term numbers."""
    starts = np.cumsum(lengths) - lengths
    for first in range(0, len(order), _CHUNK_DOCUMENTS):
        old = order[first : first + _CHUNK_DOCUMENTS]
        yield (
            np.arange(first, first + len(old)),
            lengths[old],
            renumbered[terms[ranges(starts[old], lengths[old])]],
        )


def _id_table(doc_ids: list[str]) -> tuple[np.ndarray, list[str]]:
    """Ids as JSON strings, padded with spaces to one width, and those few that are too long for it.

    A long id's place holds its number between two NUL bytes, which JSON text never contains.
    """
    texts = [json.dumps(doc_id) for doc_id in doc_ids]
    limit = 2 * sum(map(len, texts)) // max(1, len(texts)) + 16
    long_ids: list[str] = []
    for row, text in enumerate(texts):
        if len(text) > limit:
            texts[row] = f"\0{len(long_ids)}\0"
            long_ids.append(text)
    width = max(map(len, texts), default=1)
    return np.frombuffer("".join(text.ljust(width) for text in texts).encode(), f"V{width}"), long_ids
