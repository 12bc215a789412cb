"""The alignment protocol and its data, with tiny random encoders."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import tiny_models
from harness import write_beir, write_lines

from searchgrade.errors import GradingError, Rejection
from searchgrade.formats import tables
from searchgrade.harness.call_log import CallLog
from searchgrade.harness.prepared_task import Contestant
from searchgrade.steps import build
from searchgrade.tasks.alignment import TASK, protocol


@pytest.fixture(scope="module")
def beir(tmp_path_factory):
    return write_beir(tmp_path_factory.mktemp("data") / "words")


@pytest.fixture
def own(beir, tmp_path, models):
    """A copy to change, with frozen vectors of its own."""
    folder = shutil.copytree(beir, tmp_path / "own")
    np.save(folder / "doc.npy", tiny_models.vectors_of(folder, models["teacher"]).astype("f2"))
    return folder


def call_once(grader, prepared, **parts):
    log = CallLog.begin(grader.folder / "call")
    protocol.PROTOCOL.replay(prepared, Contestant("candidate", grader.submission(**parts)), log, 1, None)
    return "".join(file.read_text() for file in (log.folder / "logs").iterdir())


def spec_of(prepared, contestant, building):
    return prepared.spec(
        contestant, protocol.PROTOCOL.places(prepared, contestant, building=building), building=building
    )


def test_a_better_faster_submission_is_scored_without_a_build(grader, beir, models):
    (app := grader.submission()).joinpath("build.sh").unlink()
    details = grader.grade("alignment", app, models, dataset=beir)
    assert (details["reward"], details["metrics"]["accuracy"]) == (1, 1)
    assert details["metrics"]["baseline_accuracy"] < 1
    calls = tables.read_rows(grader.last.folder / "calls.parquet")
    assert [call["role"] for call in calls] == ["candidate", "candidate", "ridge", "teacher"]


def test_ridge_as_the_candidate_has_exactly_the_baselines_accuracy(grader, own, models):
    details = grader.grade("alignment", "ridge", models | {"max_seconds": 0.001}, dataset=own)
    assert details["reason"] == "runtime_gate"
    assert details["metrics"]["accuracy"] == details["metrics"]["baseline_accuracy"]
    rankings = tables.read_rows(grader.last.folder / "rankings.parquet")
    ridge, candidate = (
        [row | {"role": ""} for row in rankings if (row["role"], row["round"]) == (role, 0)]
        for role in ("ridge", "candidate")
    )
    assert ridge == candidate


def test_outputs_that_differ_are_rejected(grader, beir, models):
    app = grader.submission(edit="import random; results[0]['score'] = random.random()")
    assert grader.grade("alignment", app, models, dataset=beir)["reason"] == "nondeterministic"


def test_a_leftover_process_is_rejected(grader, own, models):
    with pytest.raises(Rejection, match="leftover_process"):
        call_once(grader, grader.verify("alignment", models, dataset=own), run="setsid sleep 99 &")


def test_the_candidate_sees_the_backbone_and_no_teacher_or_credential(grader, own, models, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "swordfish")
    look = f"ls /task/models $BACKBONE_DIR; env; ls {models['teacher']}/.. 2>/dev/null"
    seen = call_once(grader, grader.verify("alignment", models, dataset=own), run=look)
    assert "model.safetensors" in seen and "BACKBONE_DIR=/task/models/small" in seen
    assert "large" not in seen and "swordfish" not in seen


def test_only_the_bundled_teacher_gets_the_teachers_weights(grader, own, models):
    for submission, model in (("teacher", "large"), (grader.submission("teacher"), "small")):
        planned = grader.grading("alignment", submission, models, dataset=own)
        candidate = build.candidate_of(planned.jobs["build"], planned.step("build"))
        spec = spec_of(planned.run("data"), candidate, building=False)
        assert spec.environment["BACKBONE_DIR"] == f"/task/models/{model}"


def test_a_reference_sees_no_label(grader, own, models):
    spec = spec_of(grader.verify("alignment", models, dataset=own), Contestant("ridge", own), building=True)
    assert {path for path in spec.read_only if "data" in path} == {
        "/task/data/doc.npy",
        "/task/data/corpus.jsonl",
    }


def test_a_copy_of_the_query_under_another_id_and_case_is_excluded(grader, own, models):
    queries = [json.loads(line) for line in (own / "queries.jsonl").read_text().splitlines()]
    copies = [{"_id": f"copy-{query['_id']}", "text": f" {query['text'].upper()}"} for query in queries]
    (own / "corpus.jsonl").write_text(
        (own / "corpus.jsonl").read_text() + "".join(json.dumps(c) + "\n" for c in copies)
    )
    np.save(own / "doc.npy", tiny_models.vectors_of(own, models["teacher"]))
    prepared = grader.verify("alignment", models, dataset=own)
    documents = tables.read_rows(Path(prepared.dataset.folder, "documents.parquet"))
    users_ids = {row["doc_id"]: row["users_id"] for row in documents}
    assert all(
        [users_ids[doc] for doc in one["excluded"]] == [f"copy-{one['users_id']}"]
        for one in prepared.answer_key.queries
    )
    with pytest.raises(Rejection, match="is excluded"):
        call_once(
            grader, prepared, edit=f"results[0]['doc_id'] = {prepared.answer_key.queries[0]['excluded'][0]!r}"
        )


def test_a_query_with_the_id_of_its_answer_stays_answerable(grader, own, models):
    write_lines(own / "queries.jsonl", ({"_id": f"d{row}", "text": f"question {row}"} for row in range(40)))
    (own / "qrels" / "test.tsv").write_text("".join(f"d{row}\td{row}\t1\n" for row in range(40)))
    prepared = grader.verify("alignment", models, dataset=own)
    assert len(prepared.answer_key.queries) == 12 and not any(
        query["excluded"] for query in prepared.answer_key.queries
    )


@pytest.mark.parametrize(
    ("vectors", "cause"),
    [
        (np.ones((39, 32), "f4"), "39 rows, but there are 40"),
        (np.where(np.arange(40)[:, None] == 17, np.nan, np.ones((40, 32), "f2")), "row 17 .* NaN"),
        (np.ones((40, 31), "f4"), "31 dimensions, and the model gives 32"),
        (np.ones(40, "f4"), "must hold a row of numbers"),
    ],
)
def test_bad_vectors_get_a_clear_error(grader, own, models, vectors, cause):
    np.save(own / "doc.npy", vectors)
    with pytest.raises(GradingError, match=cause):
        grader.verify("alignment", models, dataset=own)


def test_the_official_settings_are_the_contracts():
    options = TASK.options({}, "official")
    backbone, teacher = options.backbone.encoder_settings(True), options.teacher.encoder_settings(True)
    assert (
        backbone.prompt
        == teacher.prompt
        == "Instruct: Given a claim, find documents that refute the claim.\nQuery:"
    )
    assert (backbone.dtype, backbone.batch_size, backbone.attention, backbone.max_tokens) == (
        "bfloat16",
        32,
        "eager",
        512,
    )
    assert (teacher.dtype, teacher.batch_size, options.teacher.encoder_settings().dtype) == (
        "bfloat16",
        8,
        "float32",
    )
    assert options.gpu.count == 1 and options.backbone.encoder_settings().dtype == "float32"
    assert TASK.options({"gpu": {"device": 1}}, "official").gpu.count is None


def test_on_official_data_calibration_compares_the_public_a0_with_the_published_one(
    grader, own, models, monkeypatch
):
    dataset = grader.verify("alignment", models, dataset=own).dataset
    pins = ""
    for name, path in dataset.files.items():
        (copy := grader.cache / "official" / "alignment" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, copy)
        pins += f'"{name}" = [{copy.stat().st_size}, "{dataset.sha256[path]}"]\n'
    source = 'type = "dataset"\nrepo = "a/b"\nrevision = "1"\ntask = "alignment"'
    (lock := grader.folder / "lock").write_text(
        f"format_version = 1\n[[source]]\n{source}\n[source.files]\n{pins}"
    )
    qwen = {role: {"model": tiny_models.qwen3(grader.folder / role), "pooling": "last"} for role in models}
    prepared = grader.verify("alignment", qwen | {"gpu": None}, dataset="official", assets_lock=lock)
    assert protocol.teacher_name(prepared.request) == "official-teacher"
    assert (
        protocol.teacher_name(grader.grading("alignment", options=qwen, dataset=own).spec.request)
        == "teacher"
    )
    logs, begin = [], CallLog.begin
    monkeypatch.setattr(CallLog, "begin", lambda folder: logs.append(begin(folder)) or logs[-1])
    found = protocol.regenerate_ridge(prepared, grader.folder / "scratch")
    assert found["published_public_accuracy"] == 0.54 and not found["agrees_with_published"]
    answers = logs[-1].rankings["ridge", 0].table.to_pylist()
    truth = map(json.loads, Path(dataset.files["validation/ground_truth.jsonl"]).read_text().splitlines())
    right = [row["doc_id"] in label["relevant_doc_ids"] for row, label in zip(answers, truth, strict=True)]
    assert len(right) == 6 and found["accuracy"] == pytest.approx(sum(right) / 6)
