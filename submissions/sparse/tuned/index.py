"""The index as the search reads it.

Terms are numbered from common to rare. A document has two numbers. Its *row* is its place in the order
of the ids, and finds its id and its terms. Its *slot* is its place in the accumulator, and is what
postings and signatures use: the slots form a grid, each column of which holds documents of like length.
"""

import json
import mmap

import numpy as np

GRID_HEIGHT = 8
# The grid is padded with empty documents so that its columns can be grouped by this many.
COLUMN_GROUP = 32
# A document's terms are padded to whole lines of this many, so that NumPy can gather them as rows.
LINE_TERMS = 32
# A signature has one bit for each of the commonest terms, in words of 64.
SIGNATURE_WORDS = 16


class Index:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        with open(f"{folder}/header.json", "rb") as file:
            header = json.load(file)
        self.documents: int = header["documents"]
        self.numbers: dict[str, int] = dict(zip(header["terms"], range(len(header["terms"])), strict=True))
        self.long_ids: list[str] = header["long_ids"]
        self.ids = self._map("ids", f"V{header['id_bytes']}")
        self.df = self._map("df", "i8")
        self.starts = np.cumsum(self.df) - self.df
        self.postings = self._map("postings", "u4", populate=False)
        self.signatures = self._map("signatures", "u8").reshape(-1, SIGNATURE_WORDS)
        self.row_of_slot = self._map("row_of_slot", "u4")
        self.column_lengths = self._map("column_lengths", "f4")
        self.first_line = self._map("first_line", "u4")
        self.lines = self._map("lines", header["term_type"]).reshape(-1, LINE_TERMS)
        # Rounded as the starter's are. Sums of them are exact in float64, so ties are the same too.
        self.idf = np.log1p(self.documents / self.df).astype(np.float32).astype(np.float64)

    def _map(self, name: str, dtype: str, populate: bool = True) -> np.ndarray:
        """Where reads land all over a file, mapping it at once costs less than a fault for each part."""
        with open(f"{self.folder}/{name}.bin", "rb", buffering=0) as file:
            if not file.read(1):
                return np.empty(0, dtype)
            flags = mmap.MAP_SHARED | (mmap.MAP_POPULATE if populate else 0)
            return np.frombuffer(mmap.mmap(file.fileno(), 0, flags, mmap.PROT_READ), dtype)


def ranges(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The concatenation of `arange(start, start + count)` for each pair."""
    places = np.repeat(starts - (np.cumsum(counts) - counts), counts)
    places += np.arange(len(places))
    return places


def bounds(counts: np.ndarray) -> np.ndarray:
    """Where each run of these lengths starts, and then where the last one ends."""
    return np.concatenate([[0], np.cumsum(counts)])


def sign(owners: np.ndarray, terms: np.ndarray, count: int) -> np.ndarray:
    """The signatures of `count` texts, given the text that owns each term."""
    bits = np.zeros((count, 64 * SIGNATURE_WORDS + 1), bool)
    bits[owners, np.minimum(terms, 64 * SIGNATURE_WORDS)] = True
    return np.packbits(bits[:, :-1], axis=1, bitorder="little").view(np.uint64)
