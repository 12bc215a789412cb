"""Hugging Face encoders: finding their files, and encoding a corpus with them once."""

import dataclasses
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np

from searchgrade.data.lock_file import Source
from searchgrade.data.request import Request, model_files
from searchgrade.errors import GradingError
from searchgrade.portable import encoder
from searchgrade.portable.encoder import Encoder, EncoderError
from searchgrade.sandbox.gpu import find_gpu
from searchgrade.settings.task import Model, TaskSettings, absolute
from searchgrade.store import bundle
from searchgrade.store.digests import digest_of, file_digest
from searchgrade.terminal import progress_bar

_BLOCK_TEXTS = 512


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
        if "config.json" not in files:
            raise GradingError(
                f"`{self.role}` names {name}, which has no config.json. Name a Hugging Face model."
            )
        return files

    @cached_property
    def recipe(self) -> str:
        """Return all that decides the vectors."""
        settings = dataclasses.asdict(self.settings.encoder_settings(bool(self.request.options.gpu_choice)))
        digests = {name: file_digest(path) for name, path in self.files.items()}
        return digest_of(digests, settings, bundle.files_code(encoder.__file__, __file__))

    @cached_property
    def _encoder(self) -> Encoder:
        def link(folder: Path) -> None:  # pinned files may lie in two places, and transformers wants one
            for name, path in self.files.items():
                (folder / name).parent.mkdir(exist_ok=True, parents=True)
                (folder / name).symlink_to(path)

        gpu = self.request.options.gpu_choice
        if gpu:
            os.environ["CUDA_VISIBLE_DEVICES"] = find_gpu(gpu.device).uuid
        return Encoder(
            self.request.derived("model", self.files, link), self.settings.encoder_settings(bool(gpu))
        )

    def encode(self, texts: Iterable[str], count: int, *, queries: bool) -> Iterator[np.ndarray]:
        remaining = iter(texts)
        with progress_bar(desc=f"encoding {'queries' if queries else 'documents'}", total=count) as progress:
            while block := list(islice(remaining, _BLOCK_TEXTS)):
                try:
                    yield self._encoder.encode(block, queries=queries)
                except EncoderError as error:
                    raise GradingError(f"`{self.role}` ({self.settings.model}): {error}") from error
                progress.update(len(block))


def _download(name: str) -> Path:
    from huggingface_hub import snapshot_download

    def fetch(weights: str) -> Path:
        wanted = ["*.json", "*.txt", "*.model", weights]
        return Path(snapshot_download(name, allow_patterns=wanted, ignore_patterns=["onnx/*", "openvino/*"]))

    try:
        folder = fetch("*.safetensors")
        return folder if any(folder.glob("*.safetensors")) else fetch("pytorch_model*.bin")
    except Exception as error:  # the hub's errors share no base class
        raise GradingError(
            f"The model {name} is not a folder, and could not be downloaded: {error}"
        ) from error
