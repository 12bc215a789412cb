"""Turns a corpus into the files that `index.Index` reads."""

import json
from array import array
from collections import defaultdict
from itertools import count, pairwise
from pathlib import Path

import numpy as np
from arrays import bounds, ranges
from clustering import find_clusters
from index import BANDS, LINE_TERMS
from signatures import WORDS, sign
from texts import Texts
from vocabulary import pack_vocabulary


def write_index(corpus: Path, folder: Path) -> None:
    doc_ids, names, documents = _read(corpus)
    df = np.zeros(len(names), np.int64)
    np.add.at(df, documents.terms, 1)
    by_frequency = np.argsort(-df, kind="stable")
    by_id = np.array(sorted(range(len(doc_ids)), key=doc_ids.__getitem__), np.int64)
    row_of_slot = np.argsort(-documents.lengths[by_id], kind="stable").astype(np.int32)
    documents, df = _arranged(documents, by_id[row_of_slot], np.argsort(by_frequency)), df[by_frequency]

    ids, long_ids = _id_table([doc_ids[place] for place in by_id])
    common_terms, buckets, bucket_bounds = pack_vocabulary([names[term] for term in by_frequency])
    arrays = {
        "ids": ids,
        "buckets": buckets,
        "bucket_bounds": bucket_bounds,
        "df": df,
        "row_of_slot": row_of_slot,
    }
    arrays |= _swept(documents, df) | _lines(documents, len(df)) | _clusters(documents, df, row_of_slot)
    for name, values in arrays.items():
        values.tofile(folder / f"{name}.bin")
    header = {
        "arrays": {name: (values.dtype.str, values.shape) for name, values in arrays.items()},
        "long_ids": long_ids,
        "common_terms": common_terms,
    }
    (folder / "header.json").write_text(json.dumps(header))


def _arranged(documents: Texts, order: np.ndarray, numbers: np.ndarray) -> Texts:
    """The documents in this order, and their terms under these new numbers."""
    # The number after the last term must fit too, since it pads the lines.
    arranged = Texts(
        np.empty(len(documents.terms), "u2" if len(numbers) < 2**16 else "u4"), documents.lengths[order]
    )
    for first, chunk in documents.chunks(order):
        arranged.terms[arranged.bounds[first] : arranged.bounds[first + len(chunk)]] = numbers[chunk.terms]
    return arranged


def _invert(documents: Texts, df: np.ndarray, postings: np.ndarray) -> None:
    """Fills `postings` with each term's documents in turn, ascending."""
    filled = bounds(df)[:-1]
    for first, chunk in documents.chunks():
        added = np.bincount(chunk.terms, minlength=len(df))
        pairs = chunk.terms.astype(np.int64) << 32 | (first + chunk.owners)
        postings[ranges(filled, added)] = np.sort(pairs) & 0xFFFFFFFF
        filled += added


def _swept(documents: Texts, df: np.ndarray) -> dict[str, np.ndarray]:
    postings = np.empty(len(documents.terms), np.uint32)
    _invert(documents, df, postings)
    signatures = np.empty((len(documents), WORDS), np.uint64)
    for first, chunk in documents.chunks():
        signatures[first : first + len(chunk)] = sign(chunk)
    # How much longer each band's documents are than the last band's, as a share of the average length.
    lengths = np.array([band.sum() / max(1, len(band)) for band in np.array_split(documents.lengths, BANDS)])
    band_excess = (lengths - lengths[-1]) * len(documents) / max(1, len(postings))
    return {"postings": postings, "signatures": signatures, "band_excess": band_excess}


def _lines(documents: Texts, padding: int) -> dict[str, np.ndarray]:
    first_line = bounds(np.maximum(1, -(-documents.lengths // LINE_TERMS)))
    lines = np.full((first_line[-1], LINE_TERMS), padding, documents.terms.dtype)
    for first, chunk in documents.chunks():
        lines.ravel()[ranges(first_line[first : first + len(chunk)] * LINE_TERMS, chunk.lengths)] = (
            chunk.terms
        )
    return {"first_line": first_line.astype(np.uint32), "lines": lines}


def _clusters(documents: Texts, df: np.ndarray, row_of_slot: np.ndarray) -> dict[str, np.ndarray]:
    """A small inverted index for each cluster."""
    affinities, cluster_of_slot = find_clusters(documents, df)
    sizes = np.bincount(cluster_of_slot, minlength=affinities.shape[1])
    slots, member_bounds = np.argsort(cluster_of_slot, kind="stable"), bounds(sizes)
    seats = np.empty(len(documents.terms), np.min_scalar_type(sizes.max()))
    local_dfs, used = [], 0
    for first, last in pairwise(member_bounds):
        members = documents[slots[first:last]]
        local_dfs.append(np.bincount(members.terms, minlength=len(df)))
        _invert(members, local_dfs[-1], seats[used:])
        used += len(members.terms)
    return {
        "affinities": affinities,
        "cluster_of_slot": cluster_of_slot.astype(np.min_scalar_type(len(sizes))),
        "member_bounds": member_bounds,
        # The keys of the members before any term has scored.
        "members": -row_of_slot[slots],
        "seat_bounds": bounds(np.concatenate(local_dfs)).astype(np.min_scalar_type(used)),
        "seats": seats,
    }


def _read(corpus: Path) -> tuple[list[str], list[str], Texts]:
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
