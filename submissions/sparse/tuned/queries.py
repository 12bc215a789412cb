"""Queries as term numbers, all in one array."""

import json
from array import array

import numpy as np
from index import Index, bounds, ranges


class Queries:
    """Query i has `terms[bounds[i]:bounds[i + 1]]`, which are distinct and go from rare to common."""

    def __init__(self, terms: np.ndarray, lengths: np.ndarray) -> None:
        self.terms, self.lengths, self.bounds = terms, lengths, bounds(lengths)

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, places: np.ndarray | slice) -> "Queries":
        lengths = self.lengths[places]
        return Queries(self.terms[ranges(self.bounds[:-1][places], lengths)], lengths)


def from_numbers(terms: np.ndarray, lengths: list[int]) -> Queries:
    """Sorts each query's terms, and drops those that repeat or are -1."""
    owners = np.repeat(np.arange(len(lengths)), lengths)
    keys = np.sort(((owners + 1 << 32) - 1 - terms)[terms >= 0])
    keys = keys[np.diff(keys, prepend=-1) > 0]
    return Queries(~keys & 0xFFFFFFFF, np.bincount(keys >> 32, minlength=len(lengths)))


def read_queries(path: str, index: Index) -> tuple[list[str], Queries]:
    """The ids, and the terms that the index knows."""
    ids, terms, lengths = [], array("q"), []
    with open(path, "rb", buffering=1 << 16) as file:
        for record in (json.loads(line.decode()) for line in file if not line.isspace()):
            ids.append(record["query_id"])
            terms.fromlist([index.numbers.get(name, -1) for name in record["terms"]])
            lengths.append(len(record["terms"]))
    return ids, from_numbers(np.array(terms), lengths)
