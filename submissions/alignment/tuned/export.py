"""Exports the backbone in a form that starts fast, and keeps the result only if it encodes as torch does."""

import logging
import shutil
import sys
import tempfile
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

import encoders
import torch
from encoder import Encoder, EncoderSettings
from exported import GRAPH, TOKENIZER
from qwen import is_plain_qwen
from tokenizers import Tokenizer

# 8-bit arithmetic leaves about 0.99. A graph that was traced wrongly is far below.
MIN_COSINE = 0.97
# The CPU has run a model of this size by the time that torch has started on a GPU.
SMALL_PARAMETERS = 50_000_000


def plain_tokenizer(encoder: Encoder) -> Tokenizer | None:
    """A copy that needs no transformers, and neither pads nor truncates. Not every model has one."""
    if not hasattr(encoder.tokenizer, "backend_tokenizer"):
        return None
    tokenizer = Tokenizer.from_str(encoder.tokenizer.backend_tokenizer.to_str())
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def _ways(
    encoder: Encoder, backbone: Path, settings: EncoderSettings
) -> list[Callable[[Encoder, Path], object]]:
    """The ways to write a graph that are worth a try, the best first. Qwen3 on a GPU needs none."""
    if settings.device == "cuda" and not settings.through_library and is_plain_qwen(backbone):
        return [lambda encoder, path: None]
    if (
        settings.device == "cuda"
        and sum(part.numel() for part in encoder.model.parameters()) > SMALL_PARAMETERS
    ):
        return []
    # Models with a few huge activations do not survive 8 bits, but still gain from leaving torch.
    return [_write_quantised, _write_float]


def try_export(
    encoder: Encoder, backbone: Path, settings: EncoderSettings, samples: Sequence[str], folder: Path
) -> encoders.TextEncoder | None:
    """Leaves a faithful export in `folder`, or no folder. `samples` should differ in length."""
    if (tokenizer := plain_tokenizer(encoder)) is None:
        return None
    tokenizer.enable_truncation(encoder.max_tokens, direction=encoder.tokenizer.truncation_side)
    expected = encoder.encode(samples, queries=True)
    for write_graph in _ways(encoder, backbone, settings):
        folder.mkdir(parents=True, exist_ok=True)
        tokenizer.save(str(folder / TOKENIZER))
        try:
            write_graph(encoder, folder / GRAPH)
            exported = encoders.load(backbone, folder, settings)
            cosine = (exported.encode(samples, queries=True) * expected).sum(axis=1).min()
        except (
            Exception
        ) as error:  # Each model can defeat the tracer in its own way, and torch still runs it.
            print(f"An export failed: {error!r}", file=sys.stderr)
        else:
            if cosine >= MIN_COSINE:
                return exported
            print(f"An export strays from the backbone, to a cosine of {cosine:.3f}.", file=sys.stderr)
        shutil.rmtree(folder)
    return None


class _Pooled(torch.nn.Module):
    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.model = encoder.model
        self.embed = encoder.embed

    def forward(self, token_ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        return self.embed(token_ids, mask)


def _write_float(encoder: Encoder, path: Path) -> None:
    token_ids = torch.ones((2, min(7, encoder.max_tokens)), dtype=torch.int64)
    with warnings.catch_warnings():
        # The tracer warns of every branch that it fixes; comparing the vectors is the real check.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            _Pooled(encoder).eval(),
            (token_ids, torch.ones_like(token_ids)),
            str(path),
            input_names=["token_ids", "mask"],
            dynamic_axes={name: {0: "texts", 1: "tokens"} for name in ("token_ids", "mask")},
            opset_version=17,
            dynamo=False,
        )


def _write_quantised(encoder: Encoder, path: Path) -> None:
    from onnxruntime.quantization import quantize_dynamic

    # The quantiser advises, on the root logger, a preparation that only its static mode needs.
    logging.getLogger().setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as scratch:
        _write_float(encoder, Path(scratch) / GRAPH)
        # Weights keep 7 bits, because x86 without VNNI overflows on products of 8.
        quantize_dynamic(
            Path(scratch) / GRAPH, path, ["MatMul", "Gather"], per_channel=True, reduce_range=True
        )
