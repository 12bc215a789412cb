"""Seismic (pyseismic-lsr) on the sparse task, as a process of its own so that it can be timed whole.

    seismic_engine.py build CORPUS N_POSTINGS CENTROID_FRACTION SUMMARY_ENERGY INDEX_DIR
    seismic_engine.py search INDEX_DIR QUERIES OUTPUT QUERY_CUT HEAP_FACTOR

A term weighs the square root of its IDF in documents and queries alike. The inner product is then the
starter's score, and Seismic, which prunes by weight on both sides, keeps the rare terms.
"""

import sys
import time
from array import array
from pathlib import Path

import numpy as np
import orjson
import seismic

# A term's list may be this many times the average, so that those of the rarer terms stay whole.
MAX_FRACTION = 6.0


def build(corpus: Path, folder: Path, **settings: float) -> None:
    numbers: dict[str, int] = {}
    doc_ids, documents = [], []
    with corpus.open("rb") as file:
        for document in map(orjson.loads, file):
            doc_ids.append(document["doc_id"])
            documents.append(
                array("I", sorted(numbers.setdefault(t, len(numbers)) for t in document["terms"]))
            )
    df = np.zeros(len(numbers))
    for terms in documents:
        df[np.asarray(terms)] += 1
    weights = np.sqrt(np.log1p(len(documents) / df)).astype(np.float32)
    vectors = folder / "documents.bin"
    with vectors.open("wb") as output:
        output.write(array("I", [len(documents)]))
        for terms in documents:
            output.write(
                array("I", [len(terms)]).tobytes() + terms.tobytes() + weights[np.asarray(terms)].tobytes()
            )
    del documents
    seismic.SeismicIndexRaw.build(str(vectors), max_fraction=MAX_FRACTION, **settings).save(
        str(folder / "lists")
    )
    vectors.unlink()
    names = {"doc_ids": doc_ids, "terms": list(numbers), "weights": weights.tolist()}
    (folder / "names.json").write_bytes(orjson.dumps(names))


def search(folder: Path, queries: Path, output: Path, query_cut: int, heap_factor: float) -> None:
    """Prints, as its last line, the seconds spent inside Seismic's search calls."""
    index = seismic.SeismicIndexRaw.load(str(folder / "lists"))
    names = orjson.loads((folder / "names.json").read_bytes())
    numbers = {name: term for term, name in enumerate(names["terms"])}
    weights = np.array(names["weights"], np.float32)
    seconds = 0.0
    with queries.open("rb") as lines, output.open("wb") as file:
        for query in map(orjson.loads, lines):
            terms = np.array(sorted({numbers[name] for name in query["terms"] if name in numbers}), np.int32)
            values = weights[terms]
            start = time.perf_counter()
            found = index.search(terms, values, 100, query_cut, heap_factor, 0, True)
            seconds += time.perf_counter() - start
            results = [{"doc_id": names["doc_ids"][row], "score": score} for score, row in found]
            file.write(orjson.dumps({"query_id": query["query_id"], "results": results}) + b"\n")
    print(seconds)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["build", corpus_file, postings, centroids, energy, index_dir]:
            shares = {"centroid_fraction": float(centroids), "summary_energy": float(energy)}
            build(Path(corpus_file), Path(index_dir), n_postings=int(postings), **shares)
        case ["search", index_dir, queries_file, output_file, cut, factor]:
            search(Path(index_dir), Path(queries_file), Path(output_file), int(cut), float(factor))
        case _:
            sys.exit(__doc__)
