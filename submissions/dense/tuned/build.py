"""Build the index: train on a sample, encode the corpus in one pass, and choose the depth of search."""

import argparse
import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from typing import Any

import faiss
import lists
import numpy as np
from calibrate import Trial
from codebook import Codebook
from corpus import Corpus, line_offsets
from search import Depth, Estimator
from train import subtract_centres, train

INDEX_BYTES = 64 << 20
SPARE_BYTES = 128 << 10  # for headers, pages that are partly filled, and the service's log
MOST_THREADS = 6  # each holds a few blocks, and by then the disk is the limit
SCANNED_ROWS = 1024  # up to here there is little to train on, and a plain scan is as fast


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("vectors", "metadata", "config", "index-dir"):
        parser.add_argument(f"--{name}", type=Path, required=True)
    options = parser.parse_args()
    folder = options.index_dir
    folder.mkdir(parents=True, exist_ok=True)
    shutil.rmtree(folder / "service", ignore_errors=True)  # ends the service of an earlier index

    source: dict[str, Any] = {
        "vectors": str(options.vectors.absolute()),
        "metadata": str(options.metadata.absolute()),
        "dimension": json.loads(options.config.read_bytes())["dimension"],
    }
    offsets = line_offsets(source["metadata"])
    np.save(folder / "line_offsets.npy", offsets)
    corpus = Corpus(**source, offsets=offsets)
    budget_bytes = min(INDEX_BYTES, shutil.disk_usage(folder).total) - SPARE_BYTES - offsets.nbytes
    depth = index_corpus(corpus, str(folder), budget_bytes) if corpus.rows > SCANNED_ROWS else None
    (folder / "index.json").write_text(json.dumps({"corpus": source, "depth": depth and asdict(depth)}))
    print(f"{corpus.rows:,} rows: {depth or 'each query scans them all'}")


def index_corpus(corpus: Corpus, folder: str, budget_bytes: int) -> Depth | None:
    random = np.random.default_rng(0)
    threads = min(MOST_THREADS, len(os.sched_getaffinity(0)))
    faiss.omp_set_num_threads(threads)  # for this thread only
    codebook = train(corpus, budget_bytes, random)
    trial = Trial(corpus, codebook.mean, random)
    numbers, codes = encode(corpus, codebook, trial, threads)
    codebook.save(folder)
    lists.save(folder, codebook, numbers, codes)
    return trial.depth(Estimator(folder), numbers)


def encode(corpus: Corpus, codebook: Codebook, trial: Trial, threads: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's list number and code."""
    index = codebook.empty_index(faiss.IndexIVFPQ)
    numbers = np.empty(corpus.rows, np.uint16)
    codes = np.empty((corpus.rows, index.code_size), np.uint8)
    projection = codebook.directions.T / codebook.scale
    origin = codebook.mean @ projection

    def encode_block(start: int) -> None:
        block = corpus.block(start)
        trial.meet(start, block)
        coordinates = block @ projection
        coordinates -= origin
        numbers[start : start + len(block)] = subtract_centres(coordinates, codebook.centres)
        codes[start : start + len(block)] = index.pq.compute_codes(codebook.spread(coordinates))

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(encode_block, corpus.block_starts()))
    return numbers, codes


if __name__ == "__main__":
    main()
