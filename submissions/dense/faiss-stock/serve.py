"""The service: search the index, then rerank its candidates from a memory map of the corpus."""

import argparse
import contextlib
import json
import mmap
import os
import socket
import sys
from pathlib import Path

import faiss
import numpy as np

# About the fastest pair that passes the accuracy gate at the official size. See docs/engines/dense.md.
PROBED_LISTS = 384
RERANKED = 150


class Engine:
    def __init__(self, folder: Path) -> None:
        paths = json.loads((folder / "corpus.json").read_bytes())
        self.index = faiss.read_index(str(folder / "index.faiss"))
        if lists := faiss.try_extract_index_ivf(self.index):
            lists.nprobe = PROBED_LISTS
        self.vectors = np.frombuffer(_map(paths["vectors"]), "<f4").reshape(-1, self.index.d)
        self.metadata = _map(paths["metadata"])
        self.line_lengths = np.load(folder / "line_lengths.npy")
        self.line_ends = self.line_lengths.cumsum(dtype=np.int64)

    def search(self, query: np.ndarray, k: int) -> list[dict[str, object]]:
        found = self.index.search(query[None], max(RERANKED, 10 * k))[1][0]
        rows = np.sort(found[found >= 0])
        if len(rows) < k:
            rows = np.arange(len(self.vectors))
        scores = np.einsum("ij,j->i", self.vectors[rows], query)
        best = np.argsort(-scores, kind="stable")[:k]
        return [{"doc_id": self._doc_id(rows[place]), "score": float(scores[place])} for place in best]

    def _doc_id(self, row: int) -> str:
        end = self.line_ends[row]
        return json.loads(self.metadata[end - int(self.line_lengths[row]) : end])["doc_id"]


def _map(path: str) -> mmap.mmap:
    with open(path, "rb") as file:
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    mapped.madvise(mmap.MADV_RANDOM)  # or each fault would read its neighbourhood too
    return mapped


def answer(engine: Engine, options: argparse.Namespace) -> None:
    vectors = np.fromfile(options.query_vectors, "<f4").reshape(-1, engine.index.d)
    with options.output.open("w") as output:
        for query in map(json.loads, options.query_metadata.read_bytes().splitlines()):
            results = engine.search(vectors[query["row_id"]], options.top_k)
            print(json.dumps({"query_id": query["query_id"], "results": results}), file=output)


def main() -> None:
    engine = Engine(Path(sys.argv[1]))
    parser = argparse.ArgumentParser()
    for name in ("index-dir", "query-vectors", "query-metadata", "query-config", "output"):
        parser.add_argument(f"--{name}", type=Path, required=True)
    parser.add_argument("--top-k", type=int, default=3)
    listener = socket.socket(fileno=sys.stdin.fileno())
    while True:
        with listener.accept()[0] as connection, connection.makefile("rb") as request:
            try:
                working_folder, *arguments = os.fsdecode(request.read()).split("\0")
                os.chdir(working_folder)
                answer(engine, parser.parse_args(arguments))
                reply = "ok"
            except (Exception, SystemExit) as failure:
                reply = f"{failure!r}; see also service.log in the index"
            with contextlib.suppress(OSError):  # the client may have been killed
                connection.sendall(reply.encode())


if __name__ == "__main__":
    main()
