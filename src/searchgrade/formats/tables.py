"""Parquet tables. Each carries a format version and a JSON header about the step that wrote it."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from searchgrade.errors import GradingError
from searchgrade.store.files import replacing

FORMAT_VERSION = 1
_KEY = b"searchgrade"

_CALL = {
    "name": pa.string(),
    "role": pa.string(),
    "round": pa.int32(),
    "query_id": pa.string(),
    "command": pa.string(),
    "ending": pa.string(),
    "exit_code": pa.int32(),
    "reason": pa.string(),
    "message": pa.string(),
    "seconds": pa.float64(),
    "cpu_seconds": pa.float64(),
    "peak_memory_bytes": pa.int64(),
    "peak_rss_bytes": pa.int64(),
    "load": pa.float64(),
    "steal_seconds": pa.float64(),
    "foreign_cpu_seconds": pa.float64(),
}
_OF_QUERY = {"role": pa.string(), "round": pa.int32(), "query_id": pa.string()}
_VALUE = {"name": pa.string(), "value": pa.float64()}
_IDS = pa.list_(pa.string())

BUILDS = pa.schema(_CALL | {"index_bytes": pa.int64()})
CALLS = pa.schema(_CALL)
RANKINGS = pa.schema(_OF_QUERY | {"rank": pa.int32(), "doc_id": pa.string(), "score": pa.float64()})
METRICS = pa.schema(_OF_QUERY | _VALUE)
FILES = pa.schema({"path": pa.string(), "bytes": pa.int64(), "sha256": pa.string()})
VERDICTS = pa.schema({"passed": pa.bool_(), "reason": pa.string(), "judge": pa.string()})
# `users_id` is the id in the user's own files, where a submission sees another.
DOCUMENTS = pa.schema({"doc_id": pa.string(), "users_id": pa.string()})
QUERIES = pa.schema(
    {
        "query_id": pa.string(),
        "users_id": pa.string(),
        "content": pa.binary(),
        "doc_ids": _IDS,
        "grades": pa.list_(pa.int64()),
        "excluded": _IDS,
    }
)


def write_parts(
    path: Path,
    schema: pa.Schema,
    parts: Iterable[Any],
    header: Mapping[str, Any] | None = None,
    **options: Any,
) -> None:
    """Write tables one after another, so that only one is in memory at a time. The options are pyarrow's."""
    with (
        replacing(path) as partial,
        partial.open("wb") as file,
        pq.ParquetWriter(file, schema, store_schema=False, **options) as writer,
    ):
        for part in parts:
            writer.write(part)
        writer.add_key_value_metadata(
            {_KEY: json.dumps({**(header or {}), "format_version": FORMAT_VERSION})}
        )


def write_rankings(path: Path, parts: Iterable[pa.Table]) -> None:
    """Write RANKINGS from tables whose texts are dictionary arrays, which is five times as fast."""
    coded = pa.dictionary(pa.int32(), pa.string())
    schema = pa.schema(field.with_type(coded) if field.type == pa.string() else field for field in RANKINGS)
    options: dict[str, Any] = {"write_statistics": ["role", "round"], "dictionary_pagesize_limit": 1 << 28}
    write_parts(path, schema, parts, use_dictionary=RANKINGS.names[:-1], compression="none", **options)


def write_rows(
    path: Path, schema: pa.Schema, rows: Iterable[Mapping[str, Any]], header: Mapping[str, Any] | None = None
) -> None:
    write_parts(path, schema, [pa.Table.from_pylist(list(rows), schema)], header)


def concatenate(
    path: Path,
    schema: pa.Schema,
    sources: Iterable[Path],
    change: Callable[[pa.Table], pa.Table] = lambda table: table,
) -> None:
    write_parts(path, schema, (change(open_table(source).read(use_threads=False)) for source in sources))


def open_table(path: Path) -> pq.ParquetFile:
    try:
        return pq.ParquetFile(path)
    except pa.ArrowInvalid as error:
        raise GradingError(f"{path} is damaged. Delete its folder, and run the command again.") from error


def read_rows(path: Path, columns: Sequence[str] | None = None) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = open_table(path).read(columns, use_threads=False).to_pylist()
    return rows


def read_header(path: Path) -> dict[str, Any]:
    return _header_of(open_table(path), path)


def read_whole(path: Path) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """Return a table's header and its rows."""
    file = open_table(path)
    return _header_of(file, path), file.read(use_threads=False).to_pylist()


def _header_of(file: pq.ParquetFile, path: Path) -> dict[str, Any]:
    header: dict[str, Any] = json.loads(file.metadata.metadata[_KEY])
    require_known_format(header, path)
    return header


def require_known_format(header: Mapping[str, Any], path: Path) -> None:
    if header.get("format_version") != FORMAT_VERSION:
        raise GradingError(
            f"{path} has format version {header.get('format_version')}, and this searchgrade reads "
            f"{FORMAT_VERSION}. Upgrade searchgrade."
        )
