"""Writes rankings as JSON Lines without making a Python object of any result.

JSON allows spaces between tokens, so every result can be a record of the same width, filled in by NumPy.
"""

import json

import numpy as np
from engine import Ranking
from index import RESULTS, SCORE_UNIT, Index

# Small enough for the records to stay in the CPU's cache.
_CHUNK_QUERIES = 64


def write_results(path: str, index: Index, query_ids: list[str], ranking: Ranking) -> None:
    whole, fraction = np.divmod(ranking.scores, SCORE_UNIT)
    wholes = [b"%d." % value for value in range(whole.max(initial=0) + 1)]
    whole_text = np.array([text.rjust(len(wholes[-1])) for text in wholes])
    # Eight decimals keep any two different scores apart, so the printed ties are the true ones.
    high, low = np.divmod(fraction * 10**8 // SCORE_UNIT, 10**4)
    four_digits = (
        (np.arange(10**4)[:, None] // [1000, 100, 10, 1] % 10 + ord("0")).astype("u1").view("u4")[:, 0]
    )
    layout = [("open", "S10"), ("id", index.ids.dtype), ("key", "S9"), ("whole", whole_text.dtype)]
    records = np.empty((_CHUNK_QUERIES, RESULTS), [*layout, ("high", "u4"), ("low", "u4"), ("close", "S2")])
    records["open"], records["key"], records["close"] = b'{"doc_id":', b',"score":', b"},"
    texts = records.view(np.uint8)
    # The last result goes without its comma.
    ends = np.maximum(0, np.count_nonzero(ranking.scores, axis=1) * records.itemsize - 1).tolist()

    with open(path, "wb") as file:
        for first in range(0, len(query_ids), _CHUNK_QUERIES):
            chunk = slice(first, first + _CHUNK_QUERIES)
            used = records[: len(query_ids[chunk])]
            if index.documents:
                used["id"] = index.ids.take(ranking.rows[chunk])
            used["whole"] = whole_text.take(whole[chunk])
            used["high"], used["low"] = four_digits.take(high[chunk]), four_digits.take(low[chunk])
            parts: list[bytes | memoryview] = []
            for query_id, text, end in zip(query_ids[chunk], texts, ends[chunk], strict=False):
                parts += [
                    b'{"query_id":%s,"results":[' % json.dumps(query_id).encode(),
                    text.data[:end],
                    b"]}\n",
                ]
            file.write(_with_long_ids(b"".join(parts), index.long_ids))


def _with_long_ids(text: bytes, long_ids: list[str]) -> bytes:
    if not long_ids:
        return text
    pieces = text.split(b"\0")
    pieces[1::2] = [long_ids[int(number)].encode() for number in pieces[1::2]]
    return b"".join(pieces)
