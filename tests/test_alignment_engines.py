"""The bundled alignment submissions and the demo collection, on tiny random models."""

import json
import os
import random
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tiny_models
from scipy.sparse.linalg import lsqr
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from tokenizers import Tokenizer

from searchgrade.formats.writers import write_jsonl
from searchgrade.portable.encoder import Encoder, EncoderSettings
from searchgrade.store.digests import file_digest
from searchgrade.tasks.alignment.data import docstrings

ROOT = Path(__file__).parents[1]
SUBMISSIONS = ROOT / "submissions" / "alignment"
PROMPT = "find: "


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return {name: getattr(tiny_models, name)(tmp_path_factory.mktemp(name)) for name in ("bert", "qwen3")}


def encode(folder, texts, *, queries):
    return Encoder(folder, EncoderSettings(prompt=PROMPT)).encode(texts, queries=queries)


def make_texts(size):
    """Documents of two sentences in made-up words, and for each a query of three of its words."""
    rng = random.Random(0)
    vocabulary = ["".join(rng.choices("abcdfghiklmnop", k=5)) for _ in range(400)]
    words = [rng.sample(vocabulary, 10) for _ in range(size)]
    documents = [f"{' '.join(row[:5])}. {' '.join(row[5:]).capitalize()}." for row in words]
    return documents, [" ".join(rng.sample(row, 3)) for row in words]


def write_split(folder, queries, rows):
    write_jsonl(folder / "queries.jsonl", ({"query_id": f"q{row}", "text": queries[row]} for row in rows))
    labels = ({"query_id": f"q{row}", "relevant_doc_ids": [f"d{row}"]} for row in rows)
    write_jsonl(folder / "ground_truth.jsonl", labels)


class PreparedTask:
    """A dataset whose teacher is the tiny Qwen3, and a submission's scripts run on it."""

    def __init__(self, folder, name, backbone, teacher, documents):
        self.folder, self.submission, self.index = folder, SUBMISSIONS / name, folder / "index"
        self.fixed = encode(teacher, documents, queries=False)
        np.save(folder / "doc.npy", self.fixed)
        write_jsonl(folder / "corpus.jsonl", ({"id": f"d{i}", "text": t} for i, t in enumerate(documents)))
        self.environment = {
            "BACKBONE_DIR": str(backbone),
            "ENCODER_SETTINGS": json.dumps({"prompt": PROMPT}),
            "INDEX_DIR": str(self.index),
        }

    def build(self, **how):
        self.call("build", "--corpus", self.folder / "corpus.jsonl", "--index-dir", self.index, **how)

    def run(self, queries, top_k, **how):
        path, output = self.folder / "asked.jsonl", self.folder / "output.jsonl"
        write_jsonl(path, ({"_id": query_id, "text": text} for query_id, text in queries.items()))
        self.call("run", "--queries", path, "--output", output, "--top-k", top_k, **how)
        lines = [json.loads(line) for line in output.read_text().splitlines()]
        assert [line["query_id"] for line in lines] == list(queries)
        return [[(int(hit["doc_id"][1:]), hit["score"]) for hit in line["results"]] for line in lines]

    def call(self, script, *arguments, fresh=None):
        """In this process, which has torch loaded, unless `fresh` gives the extra variables of a new one."""
        arguments = ["--doc-vectors", *map(str, (self.folder / "doc.npy", *arguments))]
        if fresh is None:
            run_script(self.submission / f"{script}.py", arguments, self.environment)
            return
        path = {"PATH": f"{Path(sys.executable).parent}:{os.defpath}", "PYTHONDONTWRITEBYTECODE": "1"}
        command = [self.submission / f"{script}.sh", *arguments]
        done = subprocess.run(command, env=self.environment | path | fresh, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        self.stderr = done.stderr


def run_script(path, arguments, environment):
    """Leaves none of the submission's modules behind, as their names are not unique."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "argv", [str(path), *arguments])
        patch.setattr(sys, "dont_write_bytecode", True)
        patch.setattr(os, "_exit", lambda status: None)
        patch.syspath_prepend(path.parent)
        for name, value in environment.items():
            patch.setenv(name, value)
        try:
            runpy.run_path(str(path), run_name="__main__")
        finally:
            for module in SUBMISSIONS.glob("*/*.py"):
                sys.modules.pop(module.stem, None)


def assert_ranks_by(rankings, scores):
    for ranking, expected in zip(rankings, scores, strict=True):
        np.testing.assert_allclose([score for _, score in ranking], np.sort(expected)[::-1][:3], atol=1e-4)
        np.testing.assert_allclose(
            [score for _, score in ranking], expected[[r for r, _ in ranking]], atol=1e-4
        )


def test_ridge_agrees_with_an_independent_solver_and_repeats(tmp_path, models):
    documents, queries = make_texts(60)
    prepared = PreparedTask(tmp_path, "ridge", models["bert"], models["qwen3"], documents)
    fits = []
    for _ in range(2):
        prepared.build()
        fits.append({path.name: path.read_bytes() for path in prepared.index.iterdir()})
    assert fits[0] == fits[1]

    x, y = encode(models["bert"], documents, queries=False).astype(float), prepared.fixed.astype(float)
    columns = [lsqr(x - x.mean(0), column, damp=1, atol=1e-12, btol=1e-12)[0] for column in (y - y.mean(0)).T]
    weights = np.column_stack(columns)
    stored = np.load(prepared.index / "weights.npy")
    assert stored.dtype == np.float32
    np.testing.assert_allclose(stored, weights, atol=1e-6)

    mapped = (encode(models["bert"], queries, queries=True) - x.mean(0)) @ weights + y.mean(0)
    scores = mapped / np.linalg.norm(mapped, axis=1, keepdims=True) @ y.T
    assert_ranks_by(prepared.run({f"q{i}": text for i, text in enumerate(queries)}, 3), scores)


def test_the_teacher_searches_exactly_and_excludes_before_it_cuts(tmp_path, models):
    documents, queries = make_texts(20)
    prepared = PreparedTask(tmp_path, "teacher", models["qwen3"], models["qwen3"], documents)
    asked = {"q": queries[0], "d1": documents[2].upper()}
    scores = encode(models["qwen3"], list(asked.values()), queries=True) @ prepared.fixed.T
    scores[1, [1, 2]] = -np.inf
    assert_ranks_by(prepared.run(asked, 3), scores)

    np.save(tmp_path / "doc.npy", np.zeros_like(prepared.fixed))
    assert [[row for row, _ in ranking] for ranking in prepared.run(asked, 3)] == [[0, 1, 2], [0, 3, 4]]

    np.save(tmp_path / "doc.npy", prepared.fixed[:, :5])
    with pytest.raises(SystemExit, match="dimensions"):
        prepared.run(asked, 3)


@pytest.fixture(scope="module")
def tuned(tmp_path_factory, models):
    documents, queries = make_texts(90)
    prepared = PreparedTask(
        tmp_path_factory.mktemp("tuned"), "tuned", models["bert"], models["qwen3"], documents
    )
    write_split(prepared.folder / "validation", queries, range(40))
    write_split(prepared.folder / "hidden", queries, range(40, 90))
    prepared.build()
    return prepared, documents, {f"q{row}": queries[row] for row in range(40, 90)}


def test_tuned_finds_the_answers_without_torch_and_repeats(tuned, tmp_path):
    prepared, _, hidden = tuned
    first = prepared.run(hidden, 5, fresh={"PYTHONHASHSEED": "1"})
    home = {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
    second = prepared.run(hidden, 5, fresh={"PYTHONHASHSEED": "2", "PYTHONPROFILEIMPORTTIME": "1", **home})
    assert first == second
    # ONNX Runtime's telemetry would leave its device id here.
    assert not list(tmp_path.iterdir())
    assert np.mean([ranking[0][0] == row for row, ranking in enumerate(first, 40)]) > 0.9
    imported = {line.rpartition("|")[2].strip() for line in prepared.stderr.splitlines()}
    assert "onnxruntime" in imported
    assert not imported & {"torch", "transformers", "scipy", "searchgrade"}


def test_tuned_ranks_every_allowed_document_for_any_query(tuned):
    prepared, documents, _ = tuned
    asked = {
        "d3": documents[7].upper(),
        "empty": "",
        "marks": "?!",
        "unknown": "zzz 東京",
        "long": "ab " * 900,
    }
    everything = prepared.run(asked, 1000)
    for query_id, ranking in zip(asked, everything, strict=True):
        assert {row for row, _ in ranking} == set(range(90)) - ({3, 7} if query_id == "d3" else set())
        assert ranking == sorted(ranking, key=lambda hit: (-hit[1], hit[0]))
        assert np.isfinite(ranking).all()
    assert prepared.run(asked, 1) == [ranking[:1] for ranking in everything]
    assert prepared.run({}, 1) == []


def test_tuned_depends_on_the_fixed_vectors(tuned):
    prepared, _, hidden = tuned
    before = prepared.run(hidden, 5)
    np.save(prepared.folder / "doc.npy", prepared.fixed[::-1])
    after = prepared.run(hidden, 5)
    np.save(prepared.folder / "doc.npy", prepared.fixed)
    assert [[row for row, _ in hits] for hits in before] != [[row for row, _ in hits] for hits in after]


@pytest.mark.parametrize(
    ("backbone", "documents", "labels"),
    [("bert", [""], 0), ("qwen3", ["one fish", "", "two birds. Two!", "one fish"], 1)],
)
def test_tuned_fits_tiny_corpora_with_few_labels(tmp_path, models, backbone, documents, labels):
    prepared = PreparedTask(tmp_path, "tuned", models[backbone], models["qwen3"], documents)
    if labels:
        write_split(tmp_path / "validation", ["fish"], range(labels))
    prepared.build()
    assert (prepared.index / "backbone").is_dir()
    birds, blank = prepared.run({"a": "birds", "b": " "}, 9)
    assert (len(birds), len(blank)) == (len(documents), len(documents) - 1)
    assert documents[birds[0][0]] == max(documents, key=len)


def test_tuned_falls_back_to_torch_when_the_backbone_does_not_export(tmp_path, models, monkeypatch):
    monkeypatch.setattr("torch.onnx.export", None)
    documents, queries = make_texts(10)
    prepared = PreparedTask(tmp_path, "tuned", models["qwen3"], models["qwen3"], documents)
    prepared.build()
    assert not (prepared.index / "backbone").exists()
    assert prepared.run({"q": queries[4]}, 1)[0][0][0] == 4


def test_tuned_exports_a_backbone_that_needs_sentence_transformers(tmp_path, models):
    layers = [modules.Transformer(str(models["bert"])), modules.Pooling(32, "max"), modules.Dense(32, 12)]
    SentenceTransformer(modules=layers, device="cpu").save(str(tmp_path / "model"), create_model_card=False)
    documents, queries = make_texts(10)
    prepared = PreparedTask(tmp_path, "tuned", tmp_path / "model", models["qwen3"], documents)
    prepared.environment["ENCODER_SETTINGS"] = json.dumps({"through_library": True})
    prepared.build()
    assert (prepared.index / "backbone/graph.onnx").exists() and prepared.run({"q": queries[4]}, 1)[0][0][
        0
    ] == 4


def test_on_a_gpu_qwen3_gives_the_vectors_of_transformers_without_importing_it(tmp_path, models):
    """The same code, on the CPU. `python -m benchmarks qwen_start` does this at the true shape."""
    texts, settings = ["", "a", "two birds", "ab " * 900, "東京 " * 30], {"prompt": PROMPT}
    tokenizer = Tokenizer.from_file(str(models["qwen3"] / "tokenizer.json"))
    tokenizer.enable_truncation(512)
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    code = f"""
import encoders, numpy, pathlib, sys
encoder = encoders.load(*map(pathlib.Path, sys.argv[1:]), encoders.EncoderSettings(**{settings}))
numpy.save(sys.argv[2] + "/vectors.npy", encoder.encode({texts}, queries=True))
assert "transformers" not in sys.modules"""
    subprocess.run(
        [sys.executable, "-Bc", code, models["qwen3"], tmp_path], cwd=SUBMISSIONS / "tuned", check=True
    )
    np.testing.assert_allclose(
        np.load(tmp_path / "vectors.npy"), encode(models["qwen3"], texts, queries=True), atol=1e-5
    )


def test_the_official_teacher_runs_flagembedding_and_ranks_as_the_lean_one(tmp_path, models, capsys):
    documents, queries = make_texts(20)
    asked = {"d3": queries[3], "copy": documents[5], "other": queries[9]}
    lean, official = (
        PreparedTask(tmp_path, name, models["qwen3"], models["qwen3"], documents).run(asked, 19)
        for name in ("teacher", "official-teacher")
    )
    np.testing.assert_allclose(official, lean, atol=1e-4)
    assert "FlagEmbedding" in sys.modules and file_digest(tmp_path / "doc.npy") in capsys.readouterr().out


def test_the_ablation_reports_three_accuracies(tuned, models, capsys):
    script = ROOT / "benchmarks" / "alignment_ablation.py"
    run_script(script, [str(tuned[0].folder), str(models["bert"])], {})
    whole, dense, lexical = (float(line.split()[-1]) for line in capsys.readouterr().out.splitlines())
    # A random encoder knows nothing, so the words must carry the search.
    assert min(whole, lexical) > 0.9 > dense


def test_the_demo_collection_is_unambiguous_and_repeats(tmp_path, monkeypatch):
    monkeypatch.setattr(docstrings, "PACKAGES", ("huggingface_hub",))
    for copy in "ab":
        docstrings.write_corpus(tmp_path / copy, 100)
    first, second = ((tmp_path / copy / "corpus.jsonl").read_text().splitlines() for copy in "ab")
    assert first == second
    assert len({json.loads(line)["text"] for line in first}) == 100
