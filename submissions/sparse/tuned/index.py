"""The index as the search reads it.

Terms are numbered from common to rare. A document has three numbers:

- its *row*, in the order of the ids, settles ties and finds its id;
- its *slot*, from the longest document to the shortest, is what the postings hold, and finds its terms;
- its *seat*, among the members of its cluster, is what that cluster's own postings hold.
"""

import json
import mmap
from functools import cached_property

import numpy as np
from arrays import bounds
from vocabulary import Vocabulary

RESULTS = 100
# Scores are whole multiples of 1 / SCORE_UNIT, because no IDF is below 0.5 and each is a float32.
SCORE_UNIT = 2**24
# A document's terms are padded to whole lines of this many, so that NumPy can gather them as rows.
LINE_TERMS = 32
# The slots are cut into this many equal bands, each of documents of like length.
BANDS = 16


def best_keys(keys: np.ndarray) -> np.ndarray:
    """The best of each line, best first."""
    return np.sort(keys, axis=1)[:, : -RESULTS - 1 : -1]


class Index:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        with open(f"{folder}/header.json", "rb") as file:
            header = json.load(file)
        self._layouts = header["arrays"]
        self.numbers = Vocabulary(header["common_terms"], self._map("buckets"), self._map("bucket_bounds"))
        self.long_ids: list[str] = header["long_ids"]
        self.ids = self._map("ids")
        self.documents = len(self.ids)

        self.df = self._map("df")
        self.starts = bounds(self.df)
        self.postings = self._map("postings", populate=False)
        self.row_of_slot = self._map("row_of_slot")
        self.signatures = self._map("signatures")
        self.band_excess = self._map("band_excess")
        self.first_line = self._map("first_line")
        self.lines = self._map("lines")

        self.affinities = self._map("affinities")
        self.cluster_of_slot = self._map("cluster_of_slot")
        self.member_bounds = self._map("member_bounds")
        self.members = self._map("members")
        self.seat_bounds = self._map("seat_bounds")

        # Rounded as the starter's are. Sums of them are exact in float64, so ties are the same too.
        self.idf = np.log1p(self.documents / self.df).astype(np.float32).astype(np.float64)
        self._row_bits = self.documents.bit_length()
        self.score_limit = 2 ** (62 - self._row_bits) / SCORE_UNIT

    @cached_property
    def seats(self) -> np.ndarray:
        """Large, and read only by a search that probes."""
        return self._map("seats")

    def score_keys(self, scores: np.ndarray) -> np.ndarray:
        """A *key* is this less the document's row, so that keys are ordered as results must be."""
        return (scores * SCORE_UNIT).astype(np.int64) << self._row_bits

    def split_keys(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Rows, and scores in units."""
        return -keys & ((1 << self._row_bits) - 1), -(-keys >> self._row_bits)

    def _map(self, name: str, populate: bool = True) -> np.ndarray:
        """Where reads land all over a file, mapping it at once costs less than a fault for each part."""
        dtype, shape = self._layouts[name]
        if 0 in shape:
            return np.empty(shape, dtype)
        with open(f"{self._folder}/{name}.bin", "rb", buffering=0) as file:
            flags = mmap.MAP_SHARED | (mmap.MAP_POPULATE if populate else 0)
            return np.ndarray(shape, dtype, mmap.mmap(file.fileno(), 0, flags, mmap.PROT_READ))
