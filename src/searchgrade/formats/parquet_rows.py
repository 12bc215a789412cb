"""Users' Parquet files, as Hugging Face and MTEB publish collections."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from searchgrade.errors import GradingError

_BATCH_ROWS = 4096


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() == ".parquet"


def parquet_rows(path: Path, columns: Collection[str] | None = None) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield each row with its number, from 1. Of `columns`, those that the file has are read."""
    try:
        with pq.ParquetFile(path) as file:
            names = [name for name in file.schema_arrow.names if columns is None or name in columns]
            batches = file.iter_batches(_BATCH_ROWS, columns=names, use_threads=False)
            yield from enumerate((row for batch in batches for row in batch.to_pylist()), 1)
    except (pa.ArrowException, UnicodeDecodeError) as error:
        raise GradingError(
            f"{path} is not a whole Parquet file ({error}). If it came from Git, run `git lfs pull`."
        ) from error
