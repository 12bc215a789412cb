"""The dense task on a file of vectors alone."""

import json
from contextlib import suppress
from pathlib import Path

import h5py
import numpy as np
import pytest
from harness import write_beir
from hypothesis import given
from hypothesis import strategies as st

from searchgrade import GradingError
from searchgrade.formats import matrices
from searchgrade.formats.matrices import open_vectors

CHANCE = np.random.default_rng(0)
# Far from the origin and of many lengths, so that the three metrics disagree.
VECTORS = (CHANCE.normal(size=(320, 7)) * CHANCE.uniform(0.2, 3, (320, 1)) + 5).astype("<f4")
CORPUS, QUERIES = VECTORS[:300], VECTORS[300:]


def save(path, vectors, **hdf5):
    if path.suffix == ".npy":
        np.save(path, vectors)
    elif path.suffix == ".fvecs":
        np.hstack([np.full((len(vectors), 1), vectors.shape[1], "<i4").view("<f4"), vectors]).tofile(path)
    elif path.suffix == ".fbin":
        path.write_bytes(np.array(vectors.shape, "<u4").tobytes() + vectors.tobytes())
    else:
        with h5py.File(path, "w") as file:
            file.attrs.update(hdf5)
            file.update({"train": vectors} | ({"test": QUERIES} if hdf5 else {}))
    return path


def third(query, rows, metric):
    corpus, query = CORPUS[rows].astype(float), query.astype(float)
    distances = {
        "inner_product": -corpus @ query,
        "cosine": -corpus @ query / np.linalg.norm(corpus, axis=1),
        "euclidean": np.linalg.norm(corpus - query, axis=1),
    }
    return str(rows[np.argsort(distances[metric])[2]])


@pytest.mark.parametrize("suffix", [".npy", ".fvecs", ".fbin", ".hdf5"])
def test_each_format_is_read_in_blocks_and_by_row(tmp_path, suffix, monkeypatch):
    monkeypatch.setattr(matrices, "_BLOCK_VALUES", 500)
    matrix = open_vectors(save(tmp_path / f"file{suffix}", CORPUS)).vectors
    assert np.array_equal(np.vstack([*matrix.blocks()]), CORPUS)
    assert np.array_equal(matrix.take([9, 2, 299]), CORPUS[[9, 2, 299]])


@pytest.mark.parametrize("form", [np.asfortranarray, np.float64, lambda array: array.astype(">f4")])
def test_an_array_is_read_however_numpy_stored_it(tmp_path, form):
    assert np.array_equal(
        open_vectors(save(tmp_path / "file.npy", form(CORPUS))).vectors.take(slice(None)), CORPUS
    )


@pytest.mark.parametrize("metric", ["inner_product", "cosine", "euclidean"])
def test_held_out_queries_are_labelled_with_their_true_third_neighbour(grader, metric):
    file, options = save(grader.folder / "mine.fbin", CORPUS), {"metric": metric, "queries": 20}
    assert grader.grade("dense", "exact", options | {"queries": 3}, dataset=file)["reward"] == 1
    prepared = grader.verify("dense", options, dataset=file)
    rows = [
        int(json.loads(line)["doc_id"])
        for line in Path(prepared.dataset.files["metadata.jsonl"]).read_text().splitlines()
    ]
    assert (len(rows), prepared.dataset.queries, prepared.dataset.split) == (270, 20, "hidden")
    for query_id, grades in prepared.answer_key.labels.items():
        assert int(query_id[1:]) not in rows and [*grades] == [third(CORPUS[int(query_id[1:])], rows, metric)]


def test_queries_and_the_metric_come_with_ann_benchmarks_files_or_from_the_settings(grader):
    hdf5 = grader.verify("dense", dataset=save(grader.folder / "a.hdf5", CORPUS, distance="euclidean"))
    options = {"metric": "euclidean", "query_vectors": save(grader.folder / "queries.fvecs", QUERIES)}
    plain = grader.verify("dense", options, dataset=save(grader.folder / "b.npy", CORPUS))
    assert hdf5.dataset.digest == plain.dataset.digest and hdf5.dataset.documents == 300
    for query_id, grades in hdf5.answer_key.labels.items():
        assert [*grades] == [third(QUERIES[int(query_id[1:])], range(300), "euclidean")]
    before = grader.grading("dense", options=options, dataset=grader.folder / "b.npy").keys["data"]
    save(options["query_vectors"], QUERIES[::-1])
    assert grader.grading("dense", options=options, dataset=grader.folder / "b.npy").keys["data"] != before


def test_the_secret_chooses_the_hidden_queries_and_leaves_no_trace_in_the_corpus(grader):
    file, found = save(grader.folder / "mine.npy", CORPUS), []
    for letter in "ab":
        (grader.folder / letter).write_text(letter * 32)
        found.append(grader.verify("dense", dataset=file, secret=grader.folder / letter))
    assert found[0].dataset.public_digest == found[1].dataset.public_digest
    assert found[0].answer_key.labels.keys() != found[1].answer_key.labels.keys()


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (
            lambda folder: save(folder / "a.npy", np.where(np.arange(300)[:, None] == 77, np.nan, CORPUS)),
            "row 77 .* NaN",
        ),
        (lambda folder: save(folder / "a.npy", CORPUS[0]), r"shape \(7,\)"),
        (lambda folder: save(folder / "a.npy", CORPUS[:9]), "too few"),
        (
            lambda folder: save(folder / "a.fbin", CORPUS).rename(folder / "a.fvecs"),
            "cut short or in another format",
        ),
        (lambda folder: save(folder / "a.fvecs", CORPUS).rename(folder / "a.fbin"), "its header says"),
        (lambda folder: save(folder / "a.fbin", CORPUS).rename(folder / "a.csv"), r"Those end in: \.npy"),
        (lambda folder: save(folder / "a.hdf5", CORPUS, distance="jaccard"), "'jaccard'"),
    ],
)
def test_a_bad_file_is_named(grader, write, message):
    with pytest.raises(GradingError, match=message):
        grader.verify("dense", dataset=write(grader.folder))


@given(
    st.sampled_from([".npy", ".fvecs", ".fbin", ".hdf5"]),
    st.integers(0, 140),
    st.binary(max_size=4),
    st.booleans(),
)
def test_a_damaged_file_gives_rows_or_a_message(tmp_path_factory, suffix, place, other, is_cut):
    file = save(tmp_path_factory.mktemp("damaged") / f"file{suffix}", CORPUS[:4])
    content = file.read_bytes()
    file.write_bytes(content[:place] + other + (b"" if is_cut else content[place + len(other) :]))
    with suppress(GradingError):
        assert np.isfinite(np.vstack([*open_vectors(file).vectors.blocks()])).all()


def test_a_collections_own_vectors_are_used_and_then_need_no_model(grader):
    folder = write_beir(grader.folder / "words")
    documents = np.random.default_rng(1).normal(size=(40, 16))
    np.save(folder / "doc.npy", documents)
    np.save(folder / "queries.npy", documents + 0.01)
    details = grader.grade("dense", grader.submission(), {"encoder": "nobody/has-this"}, dataset=folder)
    assert details["reward"] == 1 and "Kept 40 of the 40" in details["dataset"]["notes"][1]
