"""How long each reader of users' files takes, at a usual size and at ten times that."""

import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.grading import Workbench, print_table
from searchgrade.data import beir
from searchgrade.formats.labels import read_qrels
from searchgrade.formats.matrices import open_vectors
from searchgrade.formats.writers import write_jsonl, write_npy

RECORDS, VECTORS, DIMENSION = 100_000, 100_000, 384
LARGE = 1_500_000, 1024
_VERIFY = """
import sys
from searchgrade.data.verify import verify
from searchgrade.steps.spec import gradings_for
settings = {"dataset": sys.argv[1], "cache": sys.argv[2], "dense": {"metric": "euclidean"}}
(grading,) = gradings_for("dense", settings)
verify(grading.request, grading.task.data)
"""


def _write_records(path: Path, records: list[dict[str, Any]]) -> None:
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(records), path)
    elif path.suffix == ".jsonl":
        write_jsonl(path, records)
    else:
        path.write_text("".join("\t".join(map(str, record.values())) + "\n" for record in records))


def _write_vectors(path: Path, rows: int) -> None:
    import h5py

    vectors = np.random.default_rng(0).random((rows, DIMENSION), np.float32)
    if path.suffix == ".npy":
        np.save(path, vectors)
    elif path.suffix == ".fvecs":
        np.hstack([np.full((rows, 1), DIMENSION, "<i4").view("<f4"), vectors]).tofile(path)
    elif path.suffix == ".fbin":
        with path.open("wb") as file:
            file.writelines([np.array(vectors.shape, "<u4").data, vectors.data])
    else:
        with h5py.File(path, "w") as file:
            file["train"] = vectors


def _files(folder: Path, times: int) -> Iterator[tuple[Path, Callable[[Path], object]]]:
    """Write each file in turn, and yield it with its reader."""
    rows = range(times * RECORDS)
    documents = [{"_id": f"d{row}", "title": "", "text": f"{row} " + "a few words " * 30} for row in rows]
    for suffix in (".jsonl", ".parquet"):
        _write_records(path := folder / f"corpus{suffix}", documents)
        yield path, lambda path: beir.documents(path.parent).read_ids()
    labels = [{"query-id": f"q{row // 10}", "corpus-id": f"d{row}", "score": 1} for row in rows]
    for suffix in (".tsv", ".jsonl", ".parquet"):
        _write_records(path := folder / f"qrels{suffix}", labels)
        yield path, read_qrels
    for suffix in (".npy", ".fvecs", ".fbin", ".hdf5"):
        _write_vectors(path := folder / f"vectors{suffix}", times * VECTORS)
        yield path, lambda path: sum(map(len, open_vectors(path).vectors.blocks()))


def readers(bench: Workbench) -> None:
    """Each format with 100,000 documents, labels or vectors, and with 1,000,000."""
    rows: dict[str, dict[str, Any]] = {}
    for times in (1, 10):
        for path, read in _files(bench.scratch, times):
            started = time.monotonic()
            read(path)
            rows.setdefault(path.name, {"file": path.name})[f"{times} x, s"] = time.monotonic() - started
            path.unlink()
    print_table("Reading users' files from the page cache", list(rows.values()))


def large_file(bench: Workbench) -> None:
    """The time and memory in which a .npy of 6 GB becomes a verified dataset with Euclidean labels."""
    rows, file, cache = [], bench.scratch / "large.npy", bench.scratch / "cache"
    for count, dimension in (LARGE, (8 * LARGE[0], LARGE[1] // 8)):
        random = np.random.default_rng(0)
        write_npy(
            file,
            (count, dimension),
            (random.random((count // 100, dimension), np.float32) for _ in range(100)),
        )
        started = time.monotonic()
        with subprocess.Popen([sys.executable, "-c", _VERIFY, file, cache]) as process:
            peak_kibibytes = 0
            while process.poll() is None:
                status = Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")[2].split()
                peak_kibibytes = int(status[0]) if status else peak_kibibytes
                time.sleep(0.05)
        assert not process.returncode
        rows.append(
            {
                "rows": count,
                "dimension": dimension,
                "s": time.monotonic() - started,
                "peak MiB": peak_kibibytes >> 10,
            }
        )
        shutil.rmtree(cache)
    file.unlink()
    print_table("A large file of vectors", rows)
