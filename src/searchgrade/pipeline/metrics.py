"""The metrics step: quality for each query, and its mean for each round."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from searchgrade import quality, tables
from searchgrade.pipeline.grading import Grading
from searchgrade.pipeline.steps import bench_for
from searchgrade.tasks.metrics import rows_of_run


def ranking_files(grading: Grading) -> list[Path]:
    return sorted(file for table in grading.measurements for file in table.parent.glob("rankings/*.parquet"))


def _read_run(path: Path) -> quality.Run:
    table, run = tables.open_table(path).read(["query_id", "doc_id"]), defaultdict(list)
    for query_id, doc_id in zip(table["query_id"].to_pylist(), table["doc_id"].to_pylist(), strict=True):
        run[query_id].append(doc_id)
    return run


def _parts(grading: Grading) -> Iterator[pa.Table]:
    labels = bench_for(grading).labels
    files = ranking_files(grading)
    starter = next((_read_run(file) for file in files if file.stem == "starter-1"), None)
    for file in files:
        role, number = file.stem.rsplit("-", 1)
        rows = rows_of_run(grading.task, labels, role, int(number), _read_run(file), starter)
        yield pa.Table.from_pylist(rows, tables.METRICS)


def compute_metrics(grading: Grading) -> None:
    tables.write_parts(grading.table("metrics"), tables.METRICS, _parts(grading))
