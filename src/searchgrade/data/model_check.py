"""Finding how a model must be run to give the vectors of sentence-transformers, or why it cannot be."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import numpy as np

from searchgrade.portable.encoder import EncoderError, EncoderSettings, library_model, load_encoder

_LFS_POINTER = b"version https://git-lfs"
_TOLERANCE = 1e-3
"""Of the distance between two vectors, as a share of their length. It is a cosine of 0.9999995."""
_SAMPLES = (
    "A plain sentence.",
    "  UPPER case, with\tspace around it \n",
    "Zürich, 東京, naïve café 🙂",
    "",
    " ".join(f"item {number}," for number in range(300)),
)


def _require_loadable(folder: Path) -> None:
    """Refuse, before a library prompts or falls back to random layers, what no library may load here."""
    for file in sorted(path for path in folder.rglob("*") if path.is_file()):
        with file.open("rb") as content:
            if content.read(len(_LFS_POINTER)) == _LFS_POINTER:
                raise EncoderError(f"{file.name} is a Git LFS pointer, and not the file. Run `git lfs pull`.")
    for config in folder.rglob("config.json"):
        if "AutoModel" in json.loads(config.read_bytes()).get("auto_map", ()):
            raise EncoderError("It needs code of its own (`auto_map`), which searchgrade never runs.")
    modules = folder / "modules.json"
    for module in json.loads(modules.read_bytes()) if modules.exists() else ():
        if not module["type"].startswith("sentence_transformers."):
            raise EncoderError(f"It needs code of its own ({module['type']}), which searchgrade never runs.")


def _is_for_the_library(folder: Path) -> bool:
    has_modules = (folder / "modules.json").exists()
    return has_modules or bool(json.loads((folder / "config.json").read_bytes()).get("is_encoder_decoder"))


def _declared_prompt(model: Any, *names: str) -> str:
    found = (model.prompts[name] for name in (*names, model.default_prompt_name) if name in model.prompts)
    return next(found, "") or ""


def _agrees(folder: Path, settings: EncoderSettings, expected: np.ndarray) -> bool:
    encoder = load_encoder(folder, settings)
    found = np.vstack([encoder.encode(_SAMPLES, queries=queries) for queries in (True, False)])
    return found.shape == expected.shape and bool(
        (np.linalg.norm(found - expected, axis=1) <= _TOLERANCE * np.linalg.norm(expected, axis=1)).all()
    )


def resolve(folder: Path, asked: EncoderSettings, given_prompts: dict[str, str | None]) -> dict[str, Any]:
    """Return the changes to the settings, the vectors' length, and whether cosine would rank otherwise.

    Our own encoder starts faster, so it is taken wherever it gives the library's vectors. With `pooling`
    set, or without the library's files, a model is a plain transformer whose vectors have length 1.
    """
    _require_loadable(folder)
    if asked.pooling != "auto" or not _is_for_the_library(folder):
        return {"changes": {}, "dimension": load_encoder(folder, asked).dimension, "wants_unit": False}
    import torch

    exact = dataclasses.replace(asked, dtype="float32")
    torch.manual_seed(1)  # so that layers without weights differ from those of the encoders below
    model = library_model(folder, exact)
    options = {"normalize_embeddings": asked.normalize, "show_progress_bar": False}
    expected = np.vstack(
        [
            model.encode_query(list(_SAMPLES), prompt=given_prompts["prompt"], **options),
            model.encode_document(list(_SAMPLES), prompt=given_prompts["document_prompt"], **options),
        ]
    )
    prompts: dict[str, Any] = {
        "prompt": _declared_prompt(model, "query"),
        "document_prompt": _declared_prompt(model, "document", "passage", "corpus"),
    } | {name: prompt for name, prompt in given_prompts.items() if prompt is not None}
    is_unit = np.allclose(np.linalg.norm(expected[:1], axis=1), 1, atol=1e-3)
    found = {
        "dimension": expected.shape[1],
        "wants_unit": model.similarity_fn_name == "cosine" and not is_unit,
    }
    try:
        plain = prompts | {"max_tokens": model.max_seq_length}
        if _agrees(folder, dataclasses.replace(exact, **plain), expected):
            return found | {"changes": plain}
    except Exception as error:  # a model that is beyond our encoder fails in its own way
        print(f"The model needs sentence-transformers: {error!r}")
    if not _agrees(folder, dataclasses.replace(exact, **prompts, through_library=True), expected):
        raise EncoderError("Two loads give different vectors, so its weights do not fill its architecture.")
    return found | {"changes": prompts | {"through_library": True}}
