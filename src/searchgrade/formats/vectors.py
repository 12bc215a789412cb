"""Checks of files of vectors, in flat memory."""

from pathlib import Path

import numpy as np

from searchgrade.errors import GradingError

_BLOCK_VALUES = 1 << 22


def require_finite(path: Path, dimension: int, offset_bytes: int = 0) -> None:
    """Raise GradingError if rows of little-endian float32 hold NaN or infinity.

    The file is read, because mapped pages would count as this process's memory.
    """
    with path.open("rb") as file:
        file.seek(offset_bytes)
        seen = 0
        while (block := np.fromfile(file, "<f4", _BLOCK_VALUES)).size:
            if not (finite := np.isfinite(block)).all():
                row = (seen + int(finite.argmin())) // dimension
                raise GradingError(
                    f"{path}: row {row} (counting from 0) holds NaN or infinity. Encode it again."
                )
            seen += block.size
