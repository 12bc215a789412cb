"""Loads the backbone in the form that the build chose, and imports only what that form needs."""

import ctypes
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import numpy as np
from encoder import EncoderSettings, load_encoder
from exported import GRAPH, ExportedEncoder

# Inside the index. With only a tokenizer in it, the backbone is a Qwen3. Without it, transformers runs it.
EXPORT_FOLDER = "backbone"


class TextEncoder(Protocol):
    def encode(self, texts: Sequence[str], *, queries: bool) -> np.ndarray: ...


def load(backbone: Path, export: Path, settings: EncoderSettings) -> TextEncoder:
    if (export / GRAPH).exists():
        return ExportedEncoder(export, settings)
    if not export.is_dir():
        return load_encoder(backbone, settings)
    if settings.device == "cuda":
        threading.Thread(target=_wake_gpu).start()
    from qwen import QwenEncoder

    return QwenEncoder(backbone, export, settings)


def _wake_gpu() -> None:
    """Makes the context that torch will ask for, while torch is still being imported."""
    cuda = ctypes.CDLL("libcuda.so.1")
    if not cuda.cuInit(0):
        cuda.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), 0)
