"""Turns a corpus into the files that `index.Index` reads."""

import json
from array import array
from collections import defaultdict
from itertools import count
from pathlib import Path

import numpy as np
from arrays import bounds, ranges
from clustering import by_topic
from index import BANDS, LAYERS, LINE_TERMS, SHARE_UNIT
from scipy.sparse import csr_array, vstack
from signatures import WORDS, sign
from texts import Texts
from vocabulary import pack_vocabulary

# So many of the commonest terms decide the clusters, and give head starts.
_SHARED_TERMS = 4096


def write_index(doc_ids: list[str], names: list[str], documents: Texts, folder: Path) -> list[str]:
    """Returns the ids in the order of the rows."""
    df = np.zeros(len(names), np.int64)
    np.add.at(df, documents.terms, 1)
    by_frequency = np.argsort(-df, kind="stable")
    by_id = np.array(sorted(range(len(doc_ids)), key=doc_ids.__getitem__), np.int64)
    documents, df = _arranged(documents, by_id, np.argsort(by_frequency)), df[by_frequency]
    row_of_slot, doc_ids = _slots(documents), [doc_ids[place] for place in by_id]
    # The row -1 is an empty document after the last.
    documents = Texts(documents.terms, np.append(documents.lengths, 0))
    documents = _arranged(documents, row_of_slot, np.arange(len(df)))

    ids, long_ids = _id_table(doc_ids)
    common_terms, buckets, bucket_bounds = pack_vocabulary([names[term] for term in by_frequency])
    arrays = {
        "ids": ids,
        "buckets": buckets,
        "bucket_bounds": bucket_bounds,
        "df": df,
        "row_of_slot": np.maximum(0, row_of_slot).astype(np.int32),
    }
    arrays |= _swept(documents, df) | _lines(documents, len(df)) | _head_starts(documents, len(df))
    for name, values in arrays.items():
        values.tofile(folder / f"{name}.bin")
    header = {
        "arrays": {name: (values.dtype.str, values.shape) for name, values in arrays.items()},
        "long_ids": long_ids,
        "common_terms": common_terms,
    }
    (folder / "header.json").write_text(json.dumps(header))
    return doc_ids


def _arranged(documents: Texts, order: np.ndarray, numbers: np.ndarray) -> Texts:
    """The documents in this order, and their terms under these new numbers."""
    # The number after the last term must fit too, since it pads the lines.
    arranged = Texts(
        np.empty(len(documents.terms), "u2" if len(numbers) < 2**16 else "u4"), documents.lengths[order]
    )
    for first, chunk in documents.chunks(order):
        arranged.terms[arranged.bounds[first] : arranged.bounds[first + len(chunk)]] = numbers[chunk.terms]
    return arranged


def _matrix(documents: Texts, width: int) -> csr_array:
    """Documents by their terms below `width`."""
    parts = [csr_array((0, width), dtype=np.uint8)]
    for _, chunk in documents.chunks():
        kept = chunk.where(chunk.terms < width)
        places = np.ones(len(kept.terms), np.uint8), kept.terms.astype(np.int32), kept.bounds.astype(np.int32)
        parts.append(csr_array(places, (len(kept), width)))
    return vstack(parts, format="csr")


def _slots(documents: Texts) -> np.ndarray:
    """The row in each slot, or -1."""
    size = LAYERS * BANDS
    clusters = LAYERS * max(1, -(-len(documents) // (LAYERS * size)))
    order = by_topic(_matrix(documents, _SHARED_TERMS), size, np.random.default_rng(0))
    rows = np.full((clusters, size), -1)
    for own, members in zip(rows, np.array_split(order, clusters), strict=True):
        own[: len(members)] = members[np.argsort(-documents.lengths[members], kind="stable")]
    return rows.reshape(clusters, BANDS, LAYERS).T.ravel()


def _swept(documents: Texts, df: np.ndarray) -> dict[str, np.ndarray]:
    by_term = _matrix(documents, len(df)).tocsc()
    signatures = np.empty((len(documents), WORDS), np.uint64)
    for first, chunk in documents.chunks():
        signatures[first : first + len(chunk)] = sign(chunk)
    return {"postings": by_term.indices, "ones": by_term.data, "signatures": signatures}


def _head_starts(documents: Texts, terms: int) -> dict[str, np.ndarray]:
    lengths = documents.lengths.reshape(LAYERS, BANDS, -1)
    clusters = lengths.shape[2]
    shares = np.empty((min(terms, _SHARED_TERMS), clusters), np.uint16)
    for cluster in range(clusters):
        members = documents[cluster::clusters]
        counts = np.bincount(members.terms[members.terms < len(shares)], minlength=len(shares))
        shares[:, cluster] = np.rint(SHARE_UNIT * counts / max(1, np.count_nonzero(members.lengths)))
    # How much longer each band's documents are than the last band's, as a share of the average length.
    by_band = lengths.mean(axis=(0, 2))
    return {"shares": shares, "band_excess": (by_band - by_band[-1]) / max(1, by_band.mean())}


def _lines(documents: Texts, padding: int) -> dict[str, np.ndarray]:
    first_line = bounds(-(-documents.lengths // LINE_TERMS))
    lines = np.full((first_line[-1], LINE_TERMS), padding, documents.terms.dtype)
    for first, chunk in documents.chunks():
        lines.ravel()[ranges(first_line[first : first + len(chunk)] * LINE_TERMS, chunk.lengths)] = (
            chunk.terms
        )
    return {"first_line": first_line.astype(np.uint32), "lines": lines}


def read_corpus(corpus: Path) -> tuple[list[str], list[str], Texts]:
    """Document ids, term names, and the documents as term numbers."""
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
    return doc_ids, list(numbers), Texts(np.frombuffer(terms, np.uint32), np.array(lengths, np.int64))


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
