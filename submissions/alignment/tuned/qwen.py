"""A Qwen3 backbone in plain torch. Importing transformers would take longer than all the queries do."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from encoder import EncoderSettings
from exported import TOKENIZER, tokenize
from safetensors import safe_open
from tokenizers import Tokenizer
from torch.nn import functional

BATCH_TOKENS = 8192
_PIECES = "embed_tokens.weight"


def is_plain_qwen(folder: Path) -> bool:
    """Whether the model has none of the options that only long texts would show to be missing here."""
    config = json.loads((folder / "config.json").read_bytes())
    rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
    is_plain = rope.get("rope_type", rope.get("type", "default")) == "default"
    return config.get("model_type") == "qwen3" and is_plain and not config.get("use_sliding_window")


class QwenEncoder:
    """The unit vector of each text's last token. The weights are read from the backbone's own files."""

    def __init__(self, backbone: Path, export: Path, settings: EncoderSettings) -> None:
        self._settings, self._dtype = settings, getattr(torch, settings.dtype)
        self._tokenizer = Tokenizer.from_file(str(export / TOKENIZER))
        self._config = json.loads((backbone / "config.json").read_bytes())
        self._weights: dict[str, torch.Tensor] = {}
        for path in sorted(backbone.glob("*.safetensors")):
            with safe_open(path, "pt") as file:
                self._weights |= {name.removeprefix("model."): file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        # A quarter of the weights are word pieces, of which few are used, so those stay on the host.
        self._pieces = self._weights.pop(_PIECES)
        self._weights = {name: self._moved(weight) for name, weight in self._weights.items()}
        torch.backends.cuda.enable_cudnn_sdp(False)  # which would compile a plan for each length

    def encode(self, texts: Sequence[str], *, queries: bool) -> np.ndarray:
        tokens = tokenize(self._tokenizer, texts, self._settings, queries=queries)
        vectors = np.empty((len(texts), self._config["hidden_size"]), np.float32)
        with torch.inference_mode():
            for rows in _batches(tokens):
                # No token looks ahead, so padding on the right needs no mask.
                padded = np.zeros((len(rows), len(tokens[rows[0]])), np.int64)
                for line, row in zip(padded, rows, strict=True):
                    line[: len(tokens[row])] = tokens[row]
                states = self._layers(self._moved(self._pieces[torch.from_numpy(padded)]))
                last = torch.stack(
                    [state[len(tokens[row]) - 1] for state, row in zip(states, rows, strict=True)]
                )
                vectors[rows] = self._norm(last, "norm").cpu().float().numpy()
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    def _moved(self, tensor: torch.Tensor) -> torch.Tensor:
        return tensor.to(self._dtype).to(self._settings.device)

    def _norm(self, states: torch.Tensor, name: str) -> torch.Tensor:
        weight = self._weights[f"{name}.weight"]
        return functional.rms_norm(states, weight.shape, weight, self._config["rms_norm_eps"])

    def _linear(self, states: torch.Tensor, name: str) -> torch.Tensor:
        return functional.linear(states, self._weights[f"{name}.weight"], self._weights.get(f"{name}.bias"))

    def _layers(self, states: torch.Tensor) -> torch.Tensor:
        config, width = self._config, self._config["head_dim"]
        base = (config.get("rope_parameters") or config)["rope_theta"]
        angles = torch.outer(
            torch.arange(states.shape[1]).float(), base ** -(torch.arange(0, width, 2) / width)
        )
        cosines = self._moved(torch.cat([angles.cos(), angles.cos()], 1))
        sines = self._moved(torch.cat([-angles.sin(), angles.sin()], 1))

        def heads(inputs: torch.Tensor, name: str) -> torch.Tensor:
            return self._linear(inputs, f"{name}_proj").unflatten(-1, (-1, width))

        def turned(inputs: torch.Tensor, name: str) -> torch.Tensor:
            plain = self._norm(heads(inputs, name), f"{name}_norm").transpose(1, 2)
            return plain * cosines + torch.cat(plain.chunk(2, -1)[::-1], -1) * sines

        for layer in (f"layers.{number}" for number in range(config["num_hidden_layers"])):
            inputs, attention = self._norm(states, f"{layer}.input_layernorm"), f"{layer}.self_attn"
            mixed = functional.scaled_dot_product_attention(
                turned(inputs, f"{attention}.q"),
                turned(inputs, f"{attention}.k"),
                heads(inputs, f"{attention}.v").transpose(1, 2),
                is_causal=True,
                enable_gqa=True,
            )
            states = states + self._linear(mixed.transpose(1, 2).flatten(2), f"{attention}.o_proj")
            inputs = self._norm(states, f"{layer}.post_attention_layernorm")
            gate, raised = (self._linear(inputs, f"{layer}.mlp.{name}_proj") for name in ("gate", "up"))
            states = states + self._linear(functional.silu(gate) * raised, f"{layer}.mlp.down_proj")
        return states


def _batches(tokens: list[list[int]]) -> Iterator[list[int]]:
    """Rows of like length, the longest first."""
    order = sorted(range(len(tokens)), key=lambda row: -len(tokens[row]))
    start = 0
    while start < len(order):
        size = max(1, BATCH_TOKENS // len(tokens[order[start]]))
        yield order[start : start + size]
        start += size
