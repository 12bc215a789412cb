"""Reads queries. A query's terms go from rare to common."""

import json

import numpy as np
from index import Index
from texts import Texts


def from_numbers(terms: np.ndarray, lengths: list[int]) -> Texts:
    """Sorts each query's terms, and drops those that repeat or are -1."""
    owners = np.repeat(np.arange(len(lengths)), lengths)
    keys = np.sort(((owners + 1 << 32) - 1 - terms)[terms >= 0])
    keys = keys[np.diff(keys, prepend=-1) > 0]
    return Texts(~keys & 0xFFFFFFFF, np.bincount(keys >> 32, minlength=len(lengths)))


def read_queries(path: str, index: Index) -> tuple[list[str], Texts]:
    """The ids, and the terms that the index knows."""
    ids, lengths = [], []
    terms: list[int] = []
    with open(path, "rb", buffering=1 << 16) as file:
        for record in (json.loads(line.decode()) for line in file if not line.isspace()):
            ids.append(record["query_id"])
            terms += map(index.numbers.__getitem__, record["terms"])
            lengths.append(len(record["terms"]))
    return ids, from_numbers(np.fromiter(terms, np.int64, len(terms)), lengths)
