"""Build OPQ + IVF-PQ with FAISS's index factory, with the longest codes that fit."""

import argparse
import json
import mmap
import shutil
from pathlib import Path

import faiss
import numpy as np

INDEX_BYTES = 64 << 20
SPARE_BYTES = 128 << 10
TRAINING_ROWS, TRAINING_VALUES = 40_960, 40 << 20
OPQ_VALUES = 12 << 20
OPQ_ITERATIONS = 12
BLOCK_VALUES = 4 << 20


def describe(rows: int, dimension: int, budget_bytes: int) -> str:
    if rows < 2_000 or dimension < 4:
        return "Flat"  # too little to train on
    lists = min(1024, round(rows**0.5))
    for codes in range(min(128, dimension // 4 * 2), 0, -2):
        reduced = codes * min(4, dimension // codes)
        matrices = 4 * reduced * (dimension + lists + 16)
        if (rows + 32 * lists) * (codes // 2 + 8) + matrices <= budget_bytes:
            return f"OPQ{codes}_{reduced},IVF{lists},PQ{codes}x4fs"
    raise SystemExit(f"{rows:,} rows do not fit in an index of {budget_bytes:,} bytes.")


def main() -> None:
    parser = argparse.ArgumentParser()
    for name in ("vectors", "metadata", "config", "index-dir"):
        parser.add_argument(f"--{name}", type=Path, required=True)
    options = parser.parse_args()
    dimension = json.loads(options.config.read_bytes())["dimension"]
    folder = options.index_dir
    folder.mkdir(parents=True, exist_ok=True)
    faiss.omp_set_num_threads(min(8, faiss.omp_get_max_threads()))  # each has its own BLAS buffers

    # The ids do not fit in the index. The lengths of their lines do.
    with options.metadata.open("rb") as lines:
        lengths = np.fromiter(map(len, lines), np.uint32)
    line_lengths = lengths.astype(np.min_scalar_type(lengths.max()))
    np.save(folder / "line_lengths.npy", line_lengths)
    paths = {"vectors": str(options.vectors.absolute()), "metadata": str(options.metadata.absolute())}
    (folder / "corpus.json").write_text(json.dumps(paths))

    with options.vectors.open("rb") as file:
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    vectors = np.frombuffer(mapped, "<f4").reshape(-1, dimension)
    budget_bytes = min(INDEX_BYTES, shutil.disk_usage(folder).total) - SPARE_BYTES - line_lengths.nbytes
    description = describe(len(vectors), vectors.shape[1], budget_bytes)
    print(description)
    index = faiss.index_factory(dimension, description, faiss.METRIC_INNER_PRODUCT)
    if isinstance(index, faiss.IndexPreTransform):
        # By default OPQ trains for 8-bit codes, and for longer than the whole build may take.
        opq = faiss.downcast_VectorTransform(index.chain.at(0))
        opq.pq = quantizer = faiss.ProductQuantizer(opq.d_out, opq.M, 4)
        quantizer.cp.min_points_per_centroid = 1
        opq.niter, opq.max_train_points = OPQ_ITERATIONS, OPQ_VALUES // dimension

    sample_rows = min(len(vectors), TRAINING_ROWS, TRAINING_VALUES // dimension)
    sample = np.random.default_rng(0).choice(len(vectors), sample_rows, replace=False)
    mapped.madvise(mmap.MADV_RANDOM)  # or read-ahead would fetch the whole file for this sample
    index.train(vectors[np.sort(sample)])
    mapped.madvise(mmap.MADV_SEQUENTIAL)
    step = BLOCK_VALUES // dimension
    for start in range(0, len(vectors), step):
        index.add(vectors[start : start + step])
    faiss.write_index(index, str(folder / "index.faiss"))


if __name__ == "__main__":
    main()
