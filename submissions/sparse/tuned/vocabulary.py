"""Term numbers by name. Real text has far more words than are worth loading for one file of queries."""

import json
from zlib import crc32

import numpy as np
from arrays import bounds

# So many of the commonest terms are loaded at the start. The others lie in buckets, by a hash of their name.
_LOADED_TERMS = 2**15
_BUCKET_TERMS = 4


class Vocabulary(dict[str, int]):
    """An unknown term has the number -1."""

    def __init__(self, common: list[str], buckets: np.ndarray, bucket_bounds: np.ndarray) -> None:
        super().__init__(zip(common, range(len(common)), strict=True))
        self._buckets, self._bounds = buckets.data, bucket_bounds.data

    def __missing__(self, name: str) -> int:
        bucket = _bucket(name, len(self._bounds) - 1)
        pairs = json.loads(bytes(self._buckets[self._bounds[bucket] : self._bounds[bucket + 1]]))
        return self.setdefault(name, dict(pairs).get(name, -1))


def pack_vocabulary(names: list[str]) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The arguments of a `Vocabulary`, given the names from common to rare."""
    others = list(enumerate(names))[_LOADED_TERMS:]
    buckets: list[list[tuple[str, int]]] = [[] for _ in range(1 + len(others) // _BUCKET_TERMS)]
    for number, name in others:
        buckets[_bucket(name, len(buckets))].append((name, number))
    texts = [json.dumps(bucket).encode() for bucket in buckets]
    return (
        names[:_LOADED_TERMS],
        np.frombuffer(b"".join(texts), np.uint8),
        bounds(np.array(list(map(len, texts)))),
    )


def _bucket(name: str, count: int) -> int:
    return crc32(ascii(name).encode()) % count
