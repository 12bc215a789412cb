"""Turns a corpus into the files that `index.Index` reads."""

import json
from array import array
from collections import defaultdict
from itertools import count
from pathlib import Path

import numpy as np
from index import COLUMN_GROUP, GRID_HEIGHT, LINE_TERMS, SIGNATURE_WORDS, bounds, ranges, sign

_CHUNK_DOCUMENTS = 8192


def write_index(corpus: Path, folder: Path) -> None:
    doc_ids, names, lengths, terms = _read(corpus)
    df = np.zeros(len(names), np.int64)
    np.add.at(df, terms, 1)
    by_frequency = np.argsort(-df, kind="stable")
    renumbered, df = np.argsort(by_frequency), df[by_frequency]

    by_id = sorted(range(len(doc_ids)), key=doc_ids.__getitem__)
    padding = -len(doc_ids) % (GRID_HEIGHT * COLUMN_GROUP)
    starts = np.pad(bounds(lengths)[by_id], (0, padding))
    lengths = np.pad(lengths[by_id], (0, padding))
    grid = np.argsort(lengths, kind="stable").reshape(-1, GRID_HEIGHT).T
    row_of_slot = grid.ravel()

    first_line = bounds(np.maximum(1, -(-lengths // LINE_TERMS)))
    # The number after the last term pads the lines.
    term_type = "u2" if len(names) < 2**16 else "u4"
    lines = np.full(first_line[-1] * LINE_TERMS, len(names), term_type)
    signatures = np.zeros((grid.size, SIGNATURE_WORDS), np.uint64)
    postings = np.empty(len(terms), np.uint32)
    filled = bounds(df)[:-1]
    for first in range(0, grid.size, _CHUNK_DOCUMENTS):
        rows = row_of_slot[first : first + _CHUNK_DOCUMENTS]
        chunk = renumbered[terms[ranges(starts[rows], lengths[rows])]]
        owners = np.repeat(np.arange(len(rows)), lengths[rows])
        lines[ranges(first_line[rows] * LINE_TERMS, lengths[rows])] = chunk
        signatures[first : first + len(rows)] = sign(owners, chunk, len(rows))
        added = np.bincount(chunk, minlength=len(df))
        postings[ranges(filled, added)] = np.sort(chunk << 32 | (first + owners)) & 0xFFFFFFFF
        filled += added

    ids, long_ids = _id_table([doc_ids[place] for place in by_id])
    arrays = {
        "ids": ids,
        "df": df,
        "postings": postings,
        "signatures": signatures,
        "row_of_slot": row_of_slot.astype(np.uint32),
        "column_lengths": (lengths[grid[-1]] * len(doc_ids) / max(1, len(terms))).astype(np.float32),
        "first_line": first_line.astype(np.uint32),
        "lines": lines,
    }
    for name, values in arrays.items():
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
