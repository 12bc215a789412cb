"""The modules that the grader and the alignment submissions share: the encoder and the exclusion rule."""

import json
import shutil
import unicodedata

import numpy as np
import pytest
import tiny_models
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from searchgrade.portable.encoder import Encoder, EncoderError, EncoderSettings
from searchgrade.portable.exclusion import Exclusions

TEXTS = ["a claim", "", "a much longer text, which forces the others to be padded", "zebra", "a claim"]
PROMPT = "Instruct: Given a claim, find documents that refute the claim.\nQuery:"


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return {name: getattr(tiny_models, name)(tmp_path_factory.mktemp(name)) for name in ("bert", "qwen3")}


def encode(folder, texts=TEXTS, *, queries=False, **options):
    return Encoder(folder, EncoderSettings(**options)).encode(texts, queries=queries)


@pytest.mark.parametrize("model", ["bert", "qwen3"])
@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("pooling", ["mean", "cls", "last"])
def test_a_padded_batch_equals_the_model_on_each_text_alone(folders, model, side, pooling):
    encoder = Encoder(folders[model], EncoderSettings(pooling=pooling, padding_side=side, batch_size=4))
    vectors = encoder.encode(TEXTS, queries=False)
    assert vectors.dtype == np.float32
    for text, vector in zip(TEXTS, vectors, strict=True):
        states = encoder.model(torch.tensor([encoder.tokenizer(text).input_ids])).last_hidden_state[0].numpy()
        pooled = {"mean": states.mean(axis=0), "cls": states[0], "last": states[-1]}[pooling]
        np.testing.assert_allclose(vector, pooled / np.linalg.norm(pooled), atol=1e-5)


def test_auto_reads_the_folder(folders):
    bert, qwen3 = (Encoder(folders[name], EncoderSettings()) for name in ("bert", "qwen3"))
    assert (bert.pooling, bert.max_tokens, bert.pads_left) == ("mean", 128, False)
    assert (qwen3.pooling, qwen3.max_tokens, qwen3.pads_left) == ("last", 512, True)


@pytest.mark.parametrize(("model", "pooling"), [("bert", "mean"), ("qwen3", "last")])
def test_without_pooling_files_only_a_decoder_takes_its_last_token(folders, tmp_path, model, pooling):
    shutil.copytree(folders[model], tmp_path / model, ignore=shutil.ignore_patterns("1_Pooling"))
    assert Encoder(tmp_path / model, EncoderSettings()).pooling == pooling


def test_truncation_keeps_the_end_token_which_is_also_the_padding(folders):
    encoder = Encoder(folders["qwen3"], EncoderSettings(max_tokens=6))
    assert encoder.tokenizer("abc").input_ids[-1] == encoder.tokenizer.pad_token_id
    cut, whole, shorter = encoder.encode(["abcdefghij", "abcde", "abcd"], queries=False)
    np.testing.assert_allclose(cut, whole, atol=1e-6)
    assert not np.allclose(whole, shorter, atol=1e-3)


def test_only_queries_get_the_prompt(folders):
    plain = encode(folders["qwen3"])
    prefixed = encode(folders["qwen3"], [PROMPT + text for text in TEXTS])
    assert np.array_equal(encode(folders["qwen3"], prompt=PROMPT), plain)
    assert np.array_equal(encode(folders["qwen3"], prompt=PROMPT, queries=True), prefixed)


def test_the_official_settings_repeat_and_stay_close_to_float32(folders):
    options = {"prompt": PROMPT, "padding_side": "left", "max_tokens": 512, "attention": "eager"}
    first, second = (encode(folders["qwen3"], queries=True, dtype="bfloat16", **options) for _ in range(2))
    exact = encode(folders["qwen3"], queries=True, **options)
    assert first.tobytes() == second.tobytes() != exact.tobytes()
    np.testing.assert_allclose(np.linalg.norm(first, axis=1), 1, atol=1e-6)
    assert (first * exact).sum(axis=1).min() > 0.99


def test_no_texts_give_no_rows(folders):
    assert encode(folders["bert"], []).shape == (0, tiny_models.DIMENSION)


def test_a_missing_gpu_is_an_error(folders, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(EncoderError, match="finds no GPU"):
        encode(folders["bert"], device="cuda")


@pytest.mark.parametrize(
    "options", [{"pooling": "max"}, {"dtype": "int8"}, {"batch_size": 0}, {"max_tokens": 513}]
)
def test_impossible_settings_are_refused(folders, options):
    with pytest.raises(EncoderError, match=next(iter(options))):
        encode(folders["bert"], **options)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("1_Pooling/config.json", {"pooling_mode_max_tokens": True}, "max_tokens"),
        ("modules.json", [{"type": "sentence_transformers.models.Dense", "path": "2_Dense"}], "Dense"),
    ],
)
def test_a_folder_that_would_be_encoded_wrongly_is_refused(folders, tmp_path, name, content, message):
    folder = shutil.copytree(folders["bert"], tmp_path / "model")
    (folder / name).write_text(json.dumps(content))
    with pytest.raises(EncoderError, match=message):
        encode(folder)


def test_exclusion_is_by_id_and_by_whole_text():
    texts = ["Die Straße", "other", " DIE\u00a0\n\uff33TRASSE ", "die strasse.", "die", "diestrasse"]
    exclusions = Exclusions(list("abcdef"), iter(texts))
    assert exclusions.rows("q", "die strasse") == {0, 2}
    assert exclusions.rows("b", "die strasse") == {0, 1, 2}
    assert exclusions.rows("B", "nothing") == set()


WORD_LISTS = st.lists(st.sampled_from(["café", "ﬁn", "straße", "x"]), max_size=3)


@settings(derandomize=True, database=None, deadline=None)
@given(
    documents=st.lists(WORD_LISTS, max_size=12),
    query=WORD_LISTS,
    own_row=st.integers(0, 15),
    gap=st.text(" \t\n\u00a0\u2003", min_size=1, max_size=3),
    case=st.sampled_from([str, str.upper, str.title]),
    form=st.sampled_from(["NFC", "NFD", "NFKD"]),
)
def test_exclusion_sees_the_words_however_they_are_written(documents, query, own_row, gap, case, form):
    exclusions = Exclusions([f"d{row}" for row in range(len(documents))], map(" ".join, documents))
    written = unicodedata.normalize(form, case(gap + gap.join(query) + gap))
    expected = {row for row, words in enumerate(documents) if words == query or row == own_row}
    exclusions.rows("none", written).add(-1)  # A caller's change must not reach the next answer.
    assert exclusions.rows(f"d{own_row}", written) == expected
