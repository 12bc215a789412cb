"""Users' files of vectors: .npy, .fvecs, .fbin and the HDF5 of ann-benchmarks, read a block at a time."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from searchgrade.errors import GradingError

MAX_DIMENSION = 16384
HDF5_SUFFIXES = (".hdf5", ".h5")
_BLOCK_VALUES = 1 << 22


@dataclass(frozen=True)
class Matrix:
    """Rows of numbers in a file. No part of it stays mapped, as that would count as the reader's memory."""

    path: Path
    rows: int
    dimension: int
    _read: Callable[[slice | Sequence[int]], np.ndarray]

    def take(self, rows: slice | Sequence[int]) -> np.ndarray:
        """Return these rows as a new array of float32. Raises GradingError unless they are finite."""
        with np.errstate(over="ignore"):
            block = np.array(self._read(rows), np.float32, order="C")
        if not (finite := np.isfinite(block).all(axis=1)).all():
            row = (range(self.rows)[rows] if isinstance(rows, slice) else rows)[int(finite.argmin())]
            raise GradingError(
                f"{self.path}: row {row} (counting from 0) holds NaN or infinity. Encode it again."
            )
        return block

    def blocks(self, rows: Sequence[int] | None = None) -> Iterator[np.ndarray]:
        """Yield these rows, or all, in order."""
        if rows is None:
            step = max(1, _BLOCK_VALUES // self.dimension)
            return (self.take(slice(start, start + step)) for start in range(0, self.rows, step))
        # The kernel may map 2 MiB around each row that is touched.
        return (self.take(rows[start : start + 64]) for start in range(0, len(rows), 64))


def _matrix(path: Path, shape: tuple[int, ...], dtype: np.dtype, read: Callable[[Any], np.ndarray]) -> Matrix:
    if len(shape) != 2 or dtype.kind not in "fiu" or not all(shape):
        raise GradingError(
            f"{path} holds {dtype} of shape {shape}, and must hold a row of numbers for each vector."
        )
    if shape[1] > MAX_DIMENSION:
        raise GradingError(
            f"{path} has rows of {shape[1]:,} numbers, and the limit is {MAX_DIMENSION:,}. Is it transposed?"
        )
    return Matrix(path, shape[0], shape[1], read)


def _npy(path: Path) -> Matrix:
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, EOFError, SyntaxError, TokenError) as error:
        raise GradingError(
            f"{path} is not a whole, uncompressed NumPy array ({error}). Save it again."
        ) from error
    shape, dtype, offset, is_by_row = array.shape, array.dtype, array.offset, array.flags.c_contiguous

    def read(rows: Any) -> np.ndarray:
        if is_by_row:
            return np.asarray(np.memmap(path, dtype, "r", offset, shape)[rows])
        starts = (offset + column * shape[0] * dtype.itemsize for column in range(shape[1]))
        with path.open("rb") as file:
            return np.stack(
                [np.memmap(file, dtype, "r", start, shape[0])[rows].copy() for start in starts], axis=1
            )

    return _matrix(path, shape, dtype, read)


def _fvecs(path: Path) -> Matrix:
    """Read the format of TEXMEX, where each row starts with its length."""
    dimension = int(np.fromfile(path, "<i4", 1).sum())
    rows, rest = divmod(path.stat().st_size, 4 * (max(dimension, 0) + 1))
    if dimension < 1 or rest:
        raise GradingError(
            f"{path} starts as .fvecs with rows of {dimension:,}, but is cut short or in another format."
        )

    def read(wanted: Any) -> np.ndarray:
        block = np.memmap(path, "<f4", "r", 0, (rows, dimension + 1))[wanted]
        if (block[:, 0].view("<i4") != dimension).any():
            raise GradingError(
                f"{path} has rows of other lengths than its first, which has {dimension:,} numbers."
            )
        return np.asarray(block[:, 1:])

    return _matrix(path, (rows, dimension), np.dtype("<f4"), read)


def _fbin(path: Path) -> Matrix:
    """Read the format of big-ann-benchmarks, which starts with the number of rows and their length."""
    rows, dimension = [*np.fromfile(path, "<u4", 2).tolist(), 0, 0][:2]
    if (size := path.stat().st_size) != 8 + 4 * rows * dimension:
        raise GradingError(
            f"{path} has {size:,} bytes, but its header says {rows:,} rows of {dimension:,} float32. If it "
            "is the start of a larger file, write its own number of rows into its first 4 bytes."
        )
    shape = rows, dimension
    return _matrix(path, shape, np.dtype("<f4"), lambda wanted: np.memmap(path, "<f4", "r", 8, shape)[wanted])


@dataclass(frozen=True)
class VectorFile:
    """All that a file of vectors says."""

    vectors: Matrix
    queries: Matrix | None = None
    distance: str | None = None


@contextmanager
def _naming_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, RuntimeError, KeyError, TypeError, ValueError) as error:  # as HDF5's codes map to these
        raise GradingError(f"{path} is not a whole HDF5 file ({error}).") from error


def _hdf5(path: Path) -> VectorFile:
    import h5py

    def part(dataset: Any) -> Matrix:
        def read(rows: Any) -> np.ndarray:
            with _naming_damage(path):
                return np.asarray(
                    dataset[rows] if isinstance(rows, slice) else [dataset[row] for row in rows]
                )

        return _matrix(path, dataset.shape, dataset.dtype, read)

    with _naming_damage(path):
        file = h5py.File(path, "r", locking=False)
        parts = {
            name: part(file[name]) for name in ("train", "test") if isinstance(file.get(name), h5py.Dataset)
        }
        if "train" not in parts:
            raise GradingError(
                f"{path} has no `train`, which in ann-benchmarks holds the vectors, but {[*file]}."
            )
        distance = file.attrs.get("distance")
    return VectorFile(
        parts["train"], parts.get("test"), distance.decode() if isinstance(distance, bytes) else distance
    )


def open_vectors(path: Path) -> VectorFile:
    """Open a file in the format that its suffix names."""
    readers, suffix = {".npy": _npy, ".fvecs": _fvecs, ".fbin": _fbin}, path.suffix.lower()
    if suffix in HDF5_SUFFIXES:
        return _hdf5(path)
    if suffix not in readers:
        known = ", ".join([*readers, *HDF5_SUFFIXES])
        raise GradingError(f"{path} is no file of vectors that searchgrade reads. Those end in: {known}.")
    return VectorFile(readers[suffix](path))
