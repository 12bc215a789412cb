"""The inverted lists on disk: FastScan's packed codes, and the rows that they belong to.

FAISS's own format spends 8 bytes on each row's id, a fifth of the budget, and is copied when it is read.
Here a row takes 2 bytes, its gap from the row before it in its list, and codes are searched where they lie.
"""

import mmap
import os

import faiss
import numpy as np
from codebook import Codebook

BLOCK_ROWS = 32  # FastScan pads each list to a multiple of this
GAP = np.dtype(np.uint16)
GAP_LIMIT = 1 << 16


def most_bytes(row_count: int, list_count: int, code_bytes: int) -> int:
    """An upper bound on what `save` writes."""
    padded_rows = row_count + (BLOCK_ROWS - 1) * list_count
    jumps = list_count * (1 + row_count // GAP_LIMIT)
    return padded_rows * code_bytes + row_count * GAP.itemsize + 8 * jumps + 8 * list_count


def save(folder: str, codebook: Codebook, numbers: np.ndarray, codes: np.ndarray) -> None:
    """One list at a time, so that nothing the size of the corpus is copied."""
    plain = faiss.IndexPQ(codebook.slots.size, len(codebook.slots), 4)
    gaps = np.empty(len(numbers), GAP)
    sizes, jumps = [], []  # a jump is a gap that does not fit: where it stands, and its true value
    start = previous = 0
    with open(os.path.join(folder, "codes"), "wb") as file:
        for number in range(len(codebook.centres)):
            rows = np.flatnonzero(numbers == number)
            sizes.append(len(rows))
            if not len(rows):
                continue
            plain.reset()
            plain.add_sa_codes(codes[rows])
            packed = faiss.IndexPQFastScan(plain, BLOCK_ROWS)
            file.write(faiss.AlignedTable_to_array(packed.codes).data)

            steps = np.diff(rows, prepend=previous)
            gaps[start : start + len(rows)] = steps
            misfits = np.flatnonzero((steps < 0) | (steps >= GAP_LIMIT))
            jumps.append(np.array([start + misfits, steps[misfits]], np.int32))
            start, previous = start + len(rows), int(rows[-1])
    arrays: dict[str, np.ndarray] = {"sizes": np.array(sizes), "gaps": gaps, "jumps": np.hstack(jumps)}
    for name, array in arrays.items():
        np.save(os.path.join(folder, name), array)


def load(folder: str, codebook: Codebook) -> faiss.IndexIVFPQFastScan:
    rows = np.load(os.path.join(folder, "gaps.npy"), mmap_mode="r").view(np.ndarray).astype(np.int64)
    misfits, jumps = np.load(os.path.join(folder, "jumps.npy"))
    rows[misfits] = jumps
    np.cumsum(rows, out=rows)
    with open(os.path.join(folder, "codes"), "rb") as file:
        mapped = mmap.mmap(file.fileno(), 0, mmap.MAP_SHARED | mmap.MAP_POPULATE, mmap.PROT_READ)

    index = codebook.empty_index(faiss.IndexIVFPQFastScan)
    # These are the only lists of FAISS's that can point into memory that it does not own. They find a list's
    # codes at base + offset, and its ids capacity * code_size bytes further on. With no file the base is 0.
    lists = faiss.OnDiskInvertedLists()
    lists.nlist, lists.code_size, lists.prefetch_nthread = index.nlist, 1, 0
    codes = np.frombuffer(mapped, np.uint8)
    codes_at, ids_at = codes.ctypes.data, rows.ctypes.data
    entry = faiss.OnDiskOneList()
    for size in np.load(os.path.join(folder, "sizes.npy")).tolist():
        entry.size, entry.offset, entry.capacity = size, codes_at, (ids_at - codes_at) % (1 << 64)
        lists.lists.push_back(entry)
        codes_at += -(-size // BLOCK_ROWS) * BLOCK_ROWS * index.code_size
        ids_at += size * rows.itemsize
    if codes_at != codes.ctypes.data + len(codes):
        raise ValueError(f"The codes in {folder} do not match their lists. Build the index again.")
    index.invlists, index.own_invlists, index.ntotal = lists, False, len(rows)
    index.referenced_objects += [lists, codes, rows]
    return index
