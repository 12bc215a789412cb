"""Hugging Face encoders: finding their files, and encoding a corpus with them once."""

import dataclasses
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from searchgrade.data import model_check
from searchgrade.data.lock_file import Source
from searchgrade.data.request import Request, model_files
from searchgrade.errors import GradingError
from searchgrade.extras import require_extras
from searchgrade.formats.jsonl import read_json
from searchgrade.formats.writers import write_json
from searchgrade.portable import encoder
from searchgrade.portable.encoder import Encoder, EncoderError, EncoderSettings, load_encoder
from searchgrade.sandbox.gpu import find_gpu
from searchgrade.settings.task import Model, TaskSettings, absolute
from searchgrade.store import bundle
from searchgrade.store.digests import digest_of, file_digest
from searchgrade.terminal import progress_bar

_BLOCK_TEXTS = 512
_PROMPTS = ("prompt", "document_prompt")


@dataclass(frozen=True)
class LocalModel:
    """One of a task's models, with its files on this host."""

    request: Request[TaskSettings]
    role: str

    @property
    def settings(self) -> Model:
        return self.request.options.models()[self.role]

    @cached_property
    def files(self) -> dict[str, Path]:
        name, cache = self.settings.model, self.request.settings.cache
        pinned = [source for source in Source.read_all(self.request.lock) if source.repo == name]
        if absolute(name).is_dir():
            files = model_files(absolute(name))
        elif pinned:
            files = pinned[0].fetch(cache / "models" / name, cache)
        else:
            files = model_files(_download(name))
        if not files.keys() & {"config.json", "modules.json"}:
            raise GradingError(
                f"`{self.role}` names {name}, which has no config.json. Name a Hugging Face model."
            )
        return files

    @cached_property
    def recipe(self) -> str:
        """Return all that decides the vectors."""
        settings = dataclasses.asdict(self.settings) | {"model": bool(self.request.options.gpu_choice)}
        digests = {name: file_digest(path) for name, path in self.files.items()}
        return digest_of(
            digests, settings, bundle.files_code(encoder.__file__, model_check.__file__, __file__)
        )

    @cached_property
    def _folder(self) -> Path:
        def link(folder: Path) -> None:  # pinned files may lie in two places, and transformers wants one
            for name, path in self.files.items():
                (folder / name).parent.mkdir(exist_ok=True, parents=True)
                (folder / name).symlink_to(path)

        if gpu := self.request.options.gpu_choice:
            os.environ["CUDA_VISIBLE_DEVICES"] = find_gpu(gpu.device).uuid
        return self.request.derived("model", self.files, link)

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        """Turn what a library raises about the model into a message."""
        try:
            yield
        except GradingError, MemoryError:
            raise
        except Exception as error:  # which share no base class
            cause = error if isinstance(error, EncoderError) else f"It cannot be run ({error!r:.400})."
            raise GradingError(f"`{self.role}` ({self.settings.model}): {cause}") from error

    @property
    def asked(self) -> EncoderSettings:
        """Return the settings as they were given, without a look at the model."""
        return self.settings.encoder_settings(bool(self.request.options.gpu_choice))

    @cached_property
    def _checked(self) -> dict[str, Any]:
        def check(out: Path) -> None:
            require_extras(["encoders"], f"The model {self.settings.model}")
            folder, prompts = self._folder, {name: getattr(self.settings, name) for name in _PROMPTS}
            with self._refusing():
                found = model_check.resolve(folder, self.asked, prompts)
            write_json(out / "checked.json", found)

        return read_json(self.request.derived("checked", self.recipe, check) / "checked.json")

    @property
    def resolved(self) -> EncoderSettings:
        """Return the settings that give the model's true vectors, or raise GradingError if none do."""
        return dataclasses.replace(self.asked, **self._checked["changes"])

    @property
    def dimension(self) -> int:
        return int(self._checked["dimension"])

    @property
    def notes(self) -> list[str]:
        note = (
            f"The vectors of `{self.role}` keep their own lengths, and the task ranks by inner product. For "
            "the cosine that this model is made for, set its `normalize` to true."
        )
        return [note] if self._checked["wants_unit"] else []

    @cached_property
    def _encoder(self) -> Encoder:
        return load_encoder(self._folder, self.resolved)

    def encode(self, texts: Iterable[str], count: int, *, queries: bool) -> Iterator[np.ndarray]:
        remaining = iter(texts)
        with progress_bar(desc=f"encoding {'queries' if queries else 'documents'}", total=count) as progress:
            while block := list(islice(remaining, _BLOCK_TEXTS)):
                with self._refusing():
                    vectors = self._encoder.encode(block, queries=queries)
                yield vectors
                progress.update(len(block))


def _download(name: str) -> Path:
    from huggingface_hub import snapshot_download

    def fetch(weights: str) -> Path:
        wanted = ["*.json", "*.txt", "*.model", "*_*/pytorch_model.bin", weights]
        return Path(snapshot_download(name, allow_patterns=wanted, ignore_patterns=["onnx/*", "openvino/*"]))

    try:
        folder = fetch("*.safetensors")
        return folder if any(folder.rglob("*.safetensors")) else fetch("pytorch_model*.bin")
    except Exception as error:  # the hub's errors share no base class
        raise GradingError(
            f"The model {name} is not a folder, and could not be downloaded: {error}"
        ) from error
