"""Compare the dense generator with real embeddings: how often do two stock indexes find the third neighbour?

python benchmarks/dense_hardness.py [--seed N] [--dataset FOLDER]
"""

import argparse
import tempfile
from pathlib import Path

import faiss
import numpy as np

from searchgrade.store.private import Key
from searchgrade.tasks.dense.data import generate, layout

ROWS, DIMENSION, QUERIES = 117_659, 384, 2_000
# Measured on WordNet's definitions, with its example sentences as queries, by all-MiniLM-L6-v2.
LISTS = {1: 0.42, 4: 0.72, 16: 0.91, 64: 0.99}
DEPTHS = {30: 0.72, 100: 0.88, 300: 0.95, 1000: 0.98}
VARIANCE = {16: 0.31, 8: 0.46, 4: 0.66, 2: 0.89}


def measure(folder: Path) -> list[tuple[str, float, float]]:
    """Rows of (what, the yardstick's share, this dataset's share)."""
    _, dimension = layout.corpus_shape(folder)
    documents = np.fromfile(folder / "vectors.f32", layout.FLOAT32).reshape(-1, dimension)
    queries = np.fromfile(folder / "hidden/query_vectors.f32", layout.FLOAT32).reshape(-1, dimension)
    third = layout.exact_top(folder, queries, 3)[:, 2:]
    documents -= documents.mean(axis=0)

    def share(found: np.ndarray) -> float:
        return float((found == third).any(axis=1).mean())

    table = []
    lists = _filled("IVF256,Flat", documents)
    for lists.nprobe, real in LISTS.items():
        table.append((f"`IVF256,Flat`, {lists.nprobe} searched", real, share(lists.search(queries, 3)[1])))

    variances, directions = np.linalg.eigh(documents.T @ documents)
    rotation = np.linalg.qr(np.random.default_rng(0).standard_normal((120, 120), np.float32)).Q
    projection = directions[:, -120:] @ rotation
    found = _filled("PQ30x4fs", documents @ projection).search(queries @ projection, max(DEPTHS))[1]
    for depth, real in DEPTHS.items():
        table.append((f"PCA to 120, `PQ30x4fs`, best {depth:,}", real, share(found[:, :depth])))

    for part, real in VARIANCE.items():
        held = variances[-(dimension // part) :].sum() / variances.sum()
        table.append((f"variance in the top 1/{part} of directions", real, float(held)))
    return table


def _filled(description: str, vectors: np.ndarray) -> faiss.Index:
    index = faiss.index_factory(vectors.shape[1], description, faiss.METRIC_INNER_PRODUCT)
    index.train(vectors)
    index.add(vectors)
    return index


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--dataset", type=Path, help="measure this folder instead; it must fit in memory")
    options = parser.parse_args()
    if options.dataset:
        table = measure(options.dataset)
    else:
        with tempfile.TemporaryDirectory(prefix="dense-hardness-") as scratch:
            folder = Path(scratch)
            generate.generate_corpus(folder, rows=ROWS, dimension=DIMENSION, seed=options.seed)
            key = Key.public(options.seed)
            generate.generate_split(folder, folder / "hidden", queries=QUERIES, seed=options.seed, key=key)
            table = measure(folder)
    print(f"| share | real embeddings | {options.dataset or 'generated'} |\n|---|---|---|")
    for what, real, measured in table:
        print(f"| {what} | {real:.2f} | {measured:.2f} |")


if __name__ == "__main__":
    main()
