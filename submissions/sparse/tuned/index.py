"""The index as the search reads it. Rows follow the order of the ids, and terms go from common to rare."""

import json
import mmap

import numpy as np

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
        self.postings = self._map("postings", "u4")
        self.signatures = self._map("signatures", "u8").reshape(-1, SIGNATURE_WORDS)
        self.first_line = self._map("first_line", "u4")
        self.lines = self._map("lines", header["term_type"]).reshape(-1, LINE_TERMS)
        # Rounded as the starter's are. Sums of them are exact in float64, so ties are the same too.
        self.idf = np.log1p(self.documents / self.df).astype(np.float32).astype(np.float64)

    def _map(self, name: str, dtype: str) -> np.ndarray:
        with open(f"{self.folder}/{name}.bin", "rb") as file:
            if not file.peek(1):
                return np.empty(0, dtype)
            return np.frombuffer(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ), dtype)

    def read_queries(self, path: str) -> tuple[list[str], list[list[int]]]:
        """Each query's id, and its distinct known terms from rare to common."""
        ids, queries = [], []
        with open(path, "rb") as file:
            for line in file:
                if not line.isspace():
                    query = json.loads(line.decode())
                    terms = set(map(self.numbers.get, query["terms"]))
                    terms.discard(None)
                    ids.append(query["query_id"])
                    queries.append(sorted(terms, reverse=True))  # type: ignore[type-var]
        return ids, queries  # type: ignore[return-value]


def ranges(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The concatenation of `arange(start, start + count)` for each pair."""
    places = np.repeat(starts - (np.cumsum(counts) - counts), counts)
    places += np.arange(len(places))
    return places
