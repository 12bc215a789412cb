import json
from pathlib import Path

import numpy as np
import pytest
from harness import generate_dense

from searchgrade.errors import GradingError
from searchgrade.tasks.dense.data import generate, layout

SPLIT_FILES = {
    "query_vectors.f32",
    "query_metadata.jsonl",
    "vector_config.json",
    "queries.jsonl",
    "ground_truth.jsonl",
}


def make(folder: Path, seed=0, rows=300, dimension=16, public=5, hidden=7) -> Path:
    return generate_dense(folder, rows=rows, dimension=dimension, public=public, hidden=hidden, seed=seed)


def records(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def contents(folder: Path) -> dict[str, bytes]:
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*.*")}


@pytest.mark.parametrize(("rows", "dimension", "seed"), [(3, 2, 0), (300, 16, 1), (2500, 1023, 2**80)])
def test_the_relevant_document_is_the_third_neighbour(tmp_path, rows, dimension, seed):
    make(tmp_path, seed, rows, dimension)
    documents = np.fromfile(tmp_path / "vectors.f32", "<f4").reshape(rows, dimension)
    metadata = records(tmp_path / "metadata.jsonl")
    assert np.linalg.norm(documents, axis=1) == pytest.approx(1, abs=1e-5)
    assert [record["row_id"] for record in metadata] == list(range(rows))
    assert len({record["doc_id"] for record in metadata}) == rows
    for split, count in {"validation": 5, "hidden": 7}.items():
        assert set(contents(tmp_path / split)) == SPLIT_FILES
        queries = np.fromfile(tmp_path / split / "query_vectors.f32", "<f4").reshape(count, dimension)
        thirds = np.argsort(-queries.astype(np.float64) @ documents.T)[:, 2]
        labels = [record["relevant_doc_ids"] for record in records(tmp_path / split / "ground_truth.jsonl")]
        assert labels == [[metadata[row]["doc_id"]] for row in thirds]


def test_the_seed_decides_every_byte(tmp_path):
    first, again = contents(make(tmp_path / "a")), contents(make(tmp_path / "b"))
    other = contents(make(tmp_path / "c", seed=1))
    assert first == again
    assert all(first[name] != other[name] for name in first if not name.endswith("vector_config.json"))


def test_hidden_queries_are_independent_of_public_ones(tmp_path):
    few, many = make(tmp_path / "few", public=7), make(tmp_path / "many", public=50)
    assert contents(few / "hidden") == contents(many / "hidden")
    for name in ("query_vectors.f32", "query_metadata.jsonl"):
        assert (few / "hidden" / name).read_bytes()[:64] not in (few / "validation" / name).read_bytes()


@pytest.mark.parametrize("dimension", [128, 512])
def test_the_spectrum_is_that_of_real_embeddings_at_any_dimension(tmp_path, dimension):
    generate.generate_corpus(tmp_path, rows=12_000, dimension=dimension, seed=0)
    documents = np.fromfile(tmp_path / "vectors.f32", "<f4").reshape(-1, dimension)
    variances = np.linalg.eigvalsh(np.cov(documents.T))[::-1]
    shares = [variances[: dimension // part].sum() / variances.sum() for part in (16, 8, 4, 2)]
    assert shares == pytest.approx([0.31, 0.46, 0.66, 0.89], abs=0.05)


@pytest.mark.parametrize("k", [1, 3, 40, 500])
def test_exact_top_keeps_ties_in_corpus_order_across_blocks(tmp_path, monkeypatch, k):
    monkeypatch.setattr(layout, "BLOCK_VALUES", 100)
    random = np.random.default_rng(0)
    distinct, queries = random.standard_normal((2, 9, 7), np.float32)
    copies = random.integers(9, size=200)
    layout.write_corpus(tmp_path, map(str, range(200)), np.array_split(distinct[copies], 3))
    expected = np.argsort(-(queries @ distinct.T)[:, copies], kind="stable")[:, :k]
    assert layout.exact_top(tmp_path, queries, k).tolist() == expected.tolist()
    assert json.loads((tmp_path / "vector_config.json").read_text())["normalized"] is False


@pytest.mark.parametrize(
    ("ids", "blocks", "message"),
    [
        ("ab", [np.ones((3, 2))], "3 vectors but 2 ids"),
        ("abcd", [np.ones((3, 2))], "3 vectors but 4 ids"),
        ("ab", [np.ones((1, 2)), np.ones((1, 3))], "one length"),
        ("ab", [np.ones((1, 2)), np.full((1, 2), np.nan)], "row 1 is not finite"),
        ("", [], "empty"),
    ],
)
def test_a_malformed_corpus_is_refused(tmp_path, ids, blocks, message):
    with pytest.raises(GradingError, match=message):
        layout.write_corpus(tmp_path, ids, blocks)


def test_impossible_sizes_are_refused(tmp_path):
    with pytest.raises(GradingError, match="at least 3"):
        make(tmp_path, rows=2)
    with pytest.raises(GradingError, match="1 or more"):
        make(tmp_path, hidden=0)
