"""The inverted lists on disk: FastScan's packed codes, and each row's list number.

FAISS's own format spends 8 bytes on each id, a fifth of the budget. A list holds its rows in corpus order,
so the ids follow from the list numbers, which take about 10 bits.
"""

import os

import faiss
import numpy as np
from codebook import Codebook

BLOCK_ROWS = 32  # FastScan pads each list to a multiple of this


def number_bits(lists: int) -> int:
    return max(1, (lists - 1).bit_length())


def save(folder: str, codebook: Codebook, numbers: np.ndarray, codes: np.ndarray) -> None:
    planes = [np.packbits(numbers & (1 << bit)) for bit in range(number_bits(len(codebook.centres)))]
    np.save(os.path.join(folder, "list_numbers"), planes)
    plain = codebook.empty_index(faiss.IndexIVFPQ)
    for number, rows in _members(numbers):
        listed = codes[rows]
        plain.invlists.add_entries(number, len(rows), faiss.swig_ptr(rows), faiss.swig_ptr(listed))
    packed = faiss.IndexIVFPQFastScan(plain, BLOCK_ROWS)
    with open(os.path.join(folder, "codes"), "wb") as file:
        for number in range(packed.nlist):
            if size := packed.invlists.list_size(number):
                file.write(_packed_codes(packed.invlists, number, size, codes.shape[1]).data)


def load(folder: str, codebook: Codebook, row_count: int) -> faiss.IndexIVFPQFastScan:
    numbers = np.zeros(row_count, np.uint16)
    for plane in np.load(os.path.join(folder, "list_numbers.npy"))[::-1]:
        numbers += numbers
        numbers += np.unpackbits(plane, count=row_count)
    index = codebook.empty_index(faiss.IndexIVFPQFastScan)
    lists, code_bytes = index.invlists, index.code_size
    with open(os.path.join(folder, "codes"), "rb", buffering=0) as file:
        for number, rows in _members(numbers):
            lists.resize(number, len(rows))
            faiss.rev_swig_ptr(lists.get_ids(number), len(rows))[:] = rows
            file.readinto(_packed_codes(lists, number, len(rows), code_bytes).data)
    index.ntotal = row_count
    return index


def _members(numbers: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """Each list that has rows, with those rows."""
    by_list = np.split(np.argsort(numbers, kind="stable"), np.bincount(numbers).cumsum())
    return [(number, rows) for number, rows in enumerate(by_list) if len(rows)]


def _packed_codes(lists: faiss.InvertedLists, number: int, size: int, code_bytes: int) -> np.ndarray:
    """A view of FAISS's own memory."""
    return faiss.rev_swig_ptr(lists.get_codes(number), -(-size // BLOCK_ROWS) * BLOCK_ROWS * code_bytes)
