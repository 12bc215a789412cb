"""The vectors and ids on disk. Neither fits in the index, so both are read as they are needed."""

import json
import os
from collections.abc import Iterator
from itertools import accumulate, islice

import numpy as np
from readers import fastest_reader

LINES_PER_OFFSET = 64
BLOCK_VALUES = 1 << 20


def line_offsets(metadata: str) -> np.ndarray:
    """Where every 64th line starts, and where the file ends."""
    with open(metadata, "rb") as file:
        starts = list(islice(accumulate(map(len, file), initial=0), 0, None, LINES_PER_OFFSET))
    return np.array([*starts, os.path.getsize(metadata)])


class Corpus:
    def __init__(self, vectors: str, metadata: str, dimension: int, offsets: np.ndarray) -> None:
        self.dimension = dimension
        self.row_bytes = 4 * dimension
        self.rows = os.path.getsize(vectors) // self.row_bytes
        self.block_rows = max(1, min(2048, BLOCK_VALUES // dimension))
        self._offsets = offsets
        self._reader = fastest_reader(vectors, self.row_bytes, self.block_rows)
        self._scanned = os.open(vectors, os.O_RDONLY)
        self._metadata = os.open(metadata, os.O_RDONLY)
        os.posix_fadvise(self._scanned, 0, 0, os.POSIX_FADV_SEQUENTIAL)
        os.posix_fadvise(self._metadata, 0, 0, os.POSIX_FADV_RANDOM)

    def block_starts(self) -> range:
        return range(0, self.rows, self.block_rows)

    def block(self, start: int) -> np.ndarray:
        block = np.empty((min(self.block_rows, self.rows - start), self.dimension), "<f4")
        os.preadv(self._scanned, [block.data], start * self.row_bytes)
        return block

    def gather(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        """The vectors of scattered rows, in blocks. Each block may overwrite the one before it."""
        for start in range(0, len(rows), self.block_rows):
            yield self._reader.read(rows[start : start + self.block_rows]).view("<f4")

    def doc_ids(self, rows: np.ndarray) -> list[str]:
        groups, lines = np.divmod(rows, LINES_PER_OFFSET)
        spans = list(zip(self._offsets[groups].tolist(), self._offsets[groups + 1].tolist(), strict=True))
        for start, end in spans:
            os.posix_fadvise(self._metadata, start, end - start, os.POSIX_FADV_WILLNEED)
        return [
            json.loads(os.pread(self._metadata, end - start, start).split(b"\n")[line])["doc_id"]
            for (start, end), line in zip(spans, lines.tolist(), strict=True)
        ]
