"""The index as the search reads it.

Terms are numbered from common to rare. A document's *row*, in the order of the ids, settles ties and finds
its id. Its *slot* is what the postings hold, and finds its terms.

The slots form a block of layers by bands by clusters. A cluster holds documents on one topic, and its bands
go from its longest documents to its shortest. So the documents that lie on top of each other are alike. A
few slots are left over, and hold no terms.
"""

import json
import mmap

import numpy as np
from arrays import bounds
from vocabulary import Vocabulary

RESULTS = 100
# Scores are whole multiples of 1 / SCORE_UNIT, because no IDF is below 0.5 and each is a float32.
SCORE_UNIT = 2**24
# A document's terms are padded to whole lines of this many, so that NumPy can gather them as rows.
LINE_TERMS = 32
# The number of bands is odd, so that cutting a layer into equal parts brings different clusters together.
LAYERS, BANDS = 16, 15
# The share of a cluster's documents that have a term is stored in these parts of 1.
SHARE_UNIT = 64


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
        self.ones = self._map("ones", populate=False)
        self.row_of_slot = self._map("row_of_slot")
        self.shares = self._map("shares")
        self.band_excess = self._map("band_excess")
        self.signatures = self._map("signatures")
        self.first_line = self._map("first_line")
        self.lines = self._map("lines")

        # Rounded as the starter's are. Its sums of them are exact in float64, so ties are the same too.
        self.idf = np.log1p(self.documents / self.df).astype(np.float32).astype(np.float64)
        self.units = (self.idf * SCORE_UNIT).astype(np.int64)

    def _map(self, name: str, populate: bool = True) -> np.ndarray:
        """Where reads land all over a file, mapping it at once costs less than a fault for each part."""
        dtype, shape = self._layouts[name]
        if 0 in shape:
            return np.empty(shape, dtype)
        with open(f"{self._folder}/{name}.bin", "rb", buffering=0) as file:
            flags = mmap.MAP_SHARED | (mmap.MAP_POPULATE if populate else 0)
            return np.ndarray(shape, dtype, mmap.mmap(file.fileno(), 0, flags, mmap.PROT_READ))
