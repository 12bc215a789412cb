"""A user's model gives the vectors of sentence-transformers, or is refused before anything is timed."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import tiny_models
import transformers
from harness import write_beir, write_lines
from safetensors.numpy import load_file, save_file
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules

from searchgrade import GradingError
from searchgrade.data.models import LocalModel
from searchgrade.tasks import load_settings

TEXTS = ["a claim", " Another, LONGER one " * 30, "z"]
PROMPTS = {"query": "find ", "document": "about "}


def save(folder, *after, base=tiny_models.bert, pooling="mean", prompts=None, **pooling_options):
    layers = [
        modules.Transformer(str(base(folder.with_name("base")))),
        modules.Pooling(32, pooling, **pooling_options),
    ]
    SentenceTransformer(modules=[*layers, *after], prompts=prompts, device="cpu").save(
        str(folder), create_model_card=False
    )
    return folder


def t5(folder):
    config = transformers.T5Config(vocab_size=80, d_model=32, d_kv=8, d_ff=32, num_layers=1, num_heads=4)
    (tiny_models.bert(folder) / "model.safetensors").unlink()
    transformers.T5EncoderModel(config).save_pretrained(folder)
    return folder


def model_of(grader, folder, **settings):
    return LocalModel(
        grader.grading("dense", options={"encoder": {"model": folder, **settings}}).spec.request, "encoder"
    )


@pytest.mark.parametrize(
    ("make", "needs_library"),
    [
        (lambda folder: save(folder, modules.Normalize(), prompts=PROMPTS), False),
        (lambda folder: save(folder, modules.Normalize(), prompts=PROMPTS, include_prompt=False), True),
        (lambda folder: save(folder, modules.Dense(32, 12), modules.Normalize()), True),
        (lambda folder: save(folder, pooling="cls"), True),
        (lambda folder: save(folder, modules.Normalize(), pooling="max"), True),
        (lambda folder: save(folder, modules.Normalize(), base=t5), True),
    ],
    ids=["prompts", "prompt left out of the mean", "Dense", "no Normalize", "max", "T5"],
)
def test_the_vectors_and_their_lengths_are_the_librarys(grader, make, needs_library):
    model = model_of(grader, folder := make(grader.folder / "model"))
    library = SentenceTransformer(str(folder), device="cpu")
    for queries, encode in ((True, library.encode_query), (False, library.encode_document)):
        np.testing.assert_allclose(next(model.encode(TEXTS, 3, queries=queries)), encode(TEXTS), atol=1e-4)
    assert model.resolved.through_library == needs_library


def test_documents_can_be_given_a_prompt_and_vectors_a_length_of_1(grader):
    folder = save(grader.folder / "model")
    assert "set its `normalize` to true" in model_of(grader, folder).notes[0]
    model = model_of(grader, folder, document_prompt="passage: ", normalize=True)
    expected = SentenceTransformer(str(folder)).encode(
        [f"passage: {text}" for text in TEXTS], normalize_embeddings=True
    )
    np.testing.assert_allclose(next(model.encode(TEXTS, 3, queries=False)), expected, atol=1e-4)
    assert not model.notes


def edit_config(**changes):
    return lambda folder: (folder / "config.json").write_text(
        json.dumps(json.loads((folder / "config.json").read_text()) | changes)
    )


def rename_weights(folder):
    weights = load_file(folder / "model.safetensors")
    save_file(
        {name.replace("intermediate", "mlp"): value for name, value in weights.items()},
        folder / "model.safetensors",
    )


@pytest.mark.parametrize("make", [save, tiny_models.bert])
@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (edit_config(auto_map={"AutoModel": "own.Model"}), "code of its own"),
        (edit_config(model_type="own"), "`own`"),
        (rename_weights, "weights (lack|do not fill)"),
        (
            lambda folder: (folder / "model.safetensors").write_text(
                "version https://git-lfs.github.com/spec/v1"
            ),
            "LFS pointer",
        ),
    ],
)
def test_a_model_that_cannot_be_run_truly_is_refused_before_any_build(grader, make, spoil, cause):
    spoil(folder := make(grader.folder / "model"))
    with pytest.raises(GradingError, match=cause):
        grader.grade(
            "dense", grader.submission(), {"encoder": folder}, dataset=write_beir(grader.folder / "words")
        )
    assert not grader.last.step("build").exists()


def test_another_backbone_on_official_data_inherits_nothing_of_qwen3s():
    _, options = load_settings({"dataset": "official", "alignment": {"backbone": "my/model"}}, "alignment")
    assert (options.backbone.pooling, options.backbone.prompt, options.backbone.dtype) == (
        "auto",
        None,
        "auto",
    )
    _, options = load_settings(
        {"dataset": "official", "alignment": {"backbone": {"batch_size": 4}}}, "alignment"
    )
    assert (options.backbone.pooling, options.teacher.pooling) == ("last", "last")


def with_vectors(grader, model, order=slice(None)):
    folder = write_beir(grader.folder / "words")
    np.save(folder / "doc.npy", tiny_models.vectors_of(folder, model)[order].astype(np.float16))
    return folder


@pytest.mark.parametrize("task", ["alignment", "dense"])
@pytest.mark.parametrize(
    ("role", "order", "fits"),
    [
        ("teacher", slice(None), True),
        ("backbone", slice(None), False),
        ("teacher", slice(None, None, -1), False),
    ],
)
def test_given_vectors_must_be_the_models_own_in_the_corpuss_order(grader, models, task, role, order, fits):
    folder, options = (
        with_vectors(grader, models[role], order),
        models if task == "alignment" else {"encoder": models["teacher"]},
    )
    if fits:
        given = Path(
            grader.verify(task, options, dataset=folder).dataset.files[
                "doc.npy" if task == "alignment" else "vectors.f32"
            ]
        )
        assert np.load(folder / "doc.npy")[5].astype("<f4").tobytes() in given.read_bytes()
    else:
        with pytest.raises(GradingError, match=r"do not match their rows.*(max_seconds|queries\.npy)"):
            grader.verify(task, options, dataset=folder)


def test_a_document_with_only_a_title_is_known_by_it(grader, models):
    plain = write_beir(grader.folder / "plain")
    titled = shutil.copytree(plain, grader.folder / "titled")
    documents = map(json.loads, (plain / "corpus.jsonl").read_text().splitlines())
    write_lines(titled / "corpus.jsonl", (one | {"title": one["text"], "text": ""} for one in documents))
    one, other = (grader.verify("alignment", models, dataset=folder).dataset for folder in (plain, titled))
    assert one.sha256[one.files["doc.npy"]] == other.sha256[other.files["doc.npy"]]
    assert '"text":""' not in Path(other.files["corpus.jsonl"]).read_text()


def test_a_limit_in_seconds_takes_the_place_of_a_teacher_that_is_not_at_hand(grader):
    folder, app = write_beir(grader.folder / "words"), grader.submission()
    options = {"backbone": save(grader.folder / "model", modules.Dense(32, 12)), "max_seconds": 20}
    with pytest.raises(GradingError, match=r"must come with its doc\.npy"):
        grader.verify("alignment", options, dataset=folder)
    np.save(folder / "doc.npy", np.random.default_rng(0).normal(size=(40, 50)))
    details = grader.grade("alignment", app, options, dataset=folder)
    assert details["reward"] > 0 and {call["role"] for call in grader.last_calls()} == {"candidate", "ridge"}
    late = grader.grade("alignment", app, options | {"max_seconds": 0.001}, dataset=folder)
    assert (late["reason"], late["gates"][0]["value"]) == ("runtime_gate", details["metrics"]["seconds"])
