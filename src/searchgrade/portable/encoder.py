"""Turns texts into vectors with a Hugging Face encoder in a local folder.

torch and transformers take seconds to import, so only making an `Encoder` imports them.
"""

import json
import os
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

CHOICES = {
    "pooling": ("auto", "mean", "cls", "last"),
    "dtype": ("float32", "bfloat16", "float16"),
    "padding_side": ("auto", "left", "right"),
    "device": ("cpu", "cuda"),
}
# sentence-transformers has named each mode in two ways over its versions.
POOLING_FLAGS = {"mean_tokens": "mean", "cls_token": "cls", "lasttoken": "last"}
POOLING_NAMES = {"mean": "mean", "cls": "cls", "lasttoken": "last"}
# Tokenizers without a limit report 1e30.
NO_LIMIT_TOKENS = 10**9
FALLBACK_TOKENS = 512
_ONLY_FILES = {"local_files_only": True, "trust_remote_code": False}


class EncoderError(ValueError):
    """The settings, the model folder and the host do not fit together."""


@dataclass(frozen=True)
class EncoderSettings:
    """`auto` and 0 mean what the folder's sentence-transformers files, else its tokenizer and config, say."""

    pooling: str = "auto"
    prompt: str = ""
    dtype: str = "float32"
    max_tokens: int = 0
    batch_size: int = 32
    padding_side: str = "auto"
    attention: str = "auto"
    device: str = "cpu"
    document_prompt: str = ""
    through_library: bool = False
    """Whether the model needs sentence-transformers itself. Its vectors then have that library's lengths."""
    normalize: bool = False
    """Whether even those vectors are scaled to length 1."""

    def as_given(self) -> dict[str, Any]:
        """Return the settings as ENCODER_SETTINGS has them: the last three appear only if they are set."""
        optional = ("document_prompt", "through_library", "normalize")
        return {name: value for name, value in vars(self).items() if value or name not in optional}

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if getattr(self, name) not in choices:
                raise EncoderError(f"{name} is {getattr(self, name)!r}; use one of {', '.join(choices)}.")
        if self.max_tokens < 0 or self.batch_size < 1:
            raise EncoderError("max_tokens must be at least 0, and batch_size at least 1.")


class Encoder:
    """A transformer with one pooling, whose vectors have length 1."""

    def __init__(self, folder: Path, settings: EncoderSettings) -> None:
        if not (folder / "config.json").is_file():
            raise EncoderError(f"{folder} has no config.json; name the folder of a Hugging Face model.")
        _prepare_torch(settings.device)
        import torch
        import transformers

        transformers.logging.disable_progress_bar()
        self.settings = settings
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder, **_ONLY_FILES)
        self.model, loading = transformers.AutoModel.from_pretrained(
            folder,
            **_ONLY_FILES,
            output_loading_info=True,
            dtype=getattr(torch, settings.dtype),
            attn_implementation=None if settings.attention == "auto" else settings.attention,
        )
        if missing := sorted(name for name in loading["missing_keys"] if not name.startswith("pooler.")):
            raise EncoderError(
                f"Its weights lack {len(missing)} tensors, such as {missing[0]}, which would be random."
            )
        self.model.to(settings.device).eval().requires_grad_(False)
        # Nothing is generated, so a decoder's cache of keys and values would only cost memory.
        self.model.config.use_cache = False
        self.dimension: int = self.model.config.hidden_size
        self.pooling = _pooling(folder, self.model) if settings.pooling == "auto" else settings.pooling
        self.max_tokens = _max_tokens(folder, self.tokenizer, self.model, settings.max_tokens)
        side = self.tokenizer.padding_side if settings.padding_side == "auto" else settings.padding_side
        # Left padding would shift absolute positions, and make a vector depend on the rest of its batch.
        self.pads_left = side == "left" and _position_table(self.model) is None

    def encode(self, texts: Sequence[str], *, queries: bool, progress: bool = False) -> np.ndarray:
        """Return one float32 vector a text."""
        import torch
        from tqdm import tqdm

        prompt = self.settings.prompt if queries else self.settings.document_prompt
        # Texts of like length share a batch, so that little is spent on padding.
        tokens = self._tokenize([prompt + text for text in texts])
        order = sorted(range(len(texts)), key=lambda row: -len(tokens[row]))
        vectors = np.empty((len(texts), self.dimension), dtype=np.float32)
        with torch.inference_mode(), tqdm(total=len(texts), unit="text", disable=not progress) as bar:
            for start in range(0, len(order), self.settings.batch_size):
                rows = order[start : start + self.settings.batch_size]
                vectors[rows] = self.embed(*self._pad([tokens[row] for row in rows])).cpu().numpy()
                bar.update(len(rows))
        return _finite(vectors, self.settings)

    def embed(self, token_ids: Any, mask: Any) -> Any:
        """The unit vectors of one padded batch, as a float32 tensor."""
        import torch

        states = self.model(input_ids=token_ids, attention_mask=mask).last_hidden_state.float()
        # Only the mask tells padding from text: Qwen3 ends each text with the token that it pads with.
        if self.pooling == "cls":
            mask = mask * (mask.cumsum(1) == 1)
        elif self.pooling == "last":
            mask = mask * (mask.cumsum(1) == mask.sum(1, keepdim=True))
        return torch.nn.functional.normalize((states * mask.unsqueeze(-1)).sum(1), dim=-1)

    def _tokenize(self, texts: list[str]) -> list[np.ndarray]:
        # A tokenizer without special tokens makes nothing of an empty text, and attention needs a token.
        blank = [self.tokenizer.pad_token_id or 0]
        tokens = []
        # A chunk at a time, because the tokenizer's own records are a hundred times the size of the ids.
        for start in range(0, len(texts), 1024):
            chunk = self.tokenizer(texts[start : start + 1024], truncation=True, max_length=self.max_tokens)
            tokens += [np.array(ids or blank, dtype=np.int32) for ids in chunk["input_ids"]]
        return tokens

    def _pad(self, tokens: list[np.ndarray]) -> tuple[Any, Any]:
        import torch

        width = max(map(len, tokens))
        token_ids = np.full((len(tokens), width), self.tokenizer.pad_token_id or 0, dtype=np.int64)
        mask = np.zeros_like(token_ids)
        for row, ids in enumerate(tokens):
            place = slice(width - len(ids), width) if self.pads_left else slice(len(ids))
            token_ids[row, place] = ids
            mask[row, place] = 1
        device = self.settings.device
        return torch.from_numpy(token_ids).to(device), torch.from_numpy(mask).to(device)


class LibraryEncoder(Encoder):
    """Any model of sentence-transformers, run by that library."""

    def __init__(self, folder: Path, settings: EncoderSettings) -> None:
        _prepare_torch(settings.device)
        self.settings, self.model = settings, library_model(folder, settings)
        self.tokenizer, self.max_tokens = self.model.tokenizer, self.model.max_seq_length
        self.dimension = self.encode(["text"], queries=False).shape[1]

    def encode(self, texts: Sequence[str], *, queries: bool, progress: bool = False) -> np.ndarray:
        if not texts:
            return np.empty((0, self.dimension), dtype=np.float32)
        vectors = (self.model.encode_query if queries else self.model.encode_document)(
            list(texts),
            prompt=self.settings.prompt if queries else self.settings.document_prompt,
            batch_size=self.settings.batch_size,
            normalize_embeddings=self.settings.normalize,
            show_progress_bar=progress,
        )
        return _finite(vectors.astype(np.float32), self.settings)

    def embed(self, token_ids: Any, mask: Any) -> Any:
        import torch

        vectors = self.model({"input_ids": token_ids, "attention_mask": mask})["sentence_embedding"].float()
        return torch.nn.functional.normalize(vectors, dim=-1) if self.settings.normalize else vectors


def load_encoder(folder: Path, settings: EncoderSettings) -> Encoder:
    return (LibraryEncoder if settings.through_library else Encoder)(folder, settings)


def library_model(folder: Path, settings: EncoderSettings) -> Any:
    import sentence_transformers
    import torch
    import transformers

    transformers.logging.disable_progress_bar()
    options = {"dtype": getattr(torch, settings.dtype)}
    options |= {} if settings.attention == "auto" else {"attn_implementation": settings.attention}
    model = sentence_transformers.SentenceTransformer(
        str(folder), device=settings.device, model_kwargs=options, **_ONLY_FILES
    )
    if settings.max_tokens:
        model.max_seq_length = settings.max_tokens
    return model.to(options["dtype"]).eval().requires_grad_(False)


def _finite(vectors: np.ndarray, settings: EncoderSettings) -> np.ndarray:
    if not np.isfinite(vectors).all():
        raise EncoderError(f"The model gave NaN or infinity in {settings.dtype}; try float32.")
    return vectors


def _prepare_torch(device: str) -> None:
    # cuBLAS is repeatable only with a fixed workspace, and reads this when it starts.
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    import torch
    from tqdm import tqdm

    tqdm.set_lock(threading.RLock())  # from Python 3.14, its own lock starts a second process
    if device == "cuda" and not torch.cuda.is_available():
        raise EncoderError(
            f"The device is cuda, but torch {torch.__version__} finds no GPU. "
            "`searchgrade doctor` names the cause."
        )
    torch.manual_seed(0)
    # The same switch as use_deterministic_algorithms, which also spends a second importing the compiler.
    torch.set_deterministic_debug_mode("error")
    torch.utils.deterministic.fill_uninitialized_memory = False


def _read_json(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.is_file() else {}


def _pooling(folder: Path, model: Any) -> str:
    modules = _read_json(folder / "modules.json")
    paths = {module["type"].rpartition(".")[2]: module["path"] for module in modules}
    if extra := sorted(set(paths) - {"Transformer", "Pooling", "Normalize"}):
        raise EncoderError(f"{folder} needs the module {extra[0]}, and so `through_library`.")
    config = _read_json(folder / paths.get("Pooling", "1_Pooling") / "config.json")
    if not config:
        # In a decoder, only the last token has seen the whole text.
        return "last" if any(getattr(layer, "is_causal", False) for layer in model.modules()) else "mean"
    flags = [key.removeprefix("pooling_mode_") for key in config if "_mode_" in key and config[key]]
    mode = str(config.get("pooling_mode") or "+".join(flags))
    if (pooling := POOLING_NAMES.get(mode) or POOLING_FLAGS.get(mode)) is None:
        raise EncoderError(f"{folder} pools by {mode!r}; set pooling to mean, cls or last.")
    return pooling


def _position_table(model: Any) -> Any:
    """The learned embeddings of absolute positions, or None where positions are relative."""
    return getattr(getattr(model, "embeddings", None), "position_embeddings", getattr(model, "wpe", None))


def _max_tokens(folder: Path, tokenizer: Any, model: Any, asked: int) -> int:
    positions = getattr(model.config, "max_position_embeddings", NO_LIMIT_TOKENS)
    if (table := _position_table(model)) is not None:
        # RoBERTa and MPNet count positions from just after the padding token's.
        positions -= 0 if getattr(table, "padding_idx", None) is None else table.padding_idx + 1
        if asked > positions:
            raise EncoderError(f"max_tokens is {asked}, but {folder} has {positions} positions; lower it.")
    declared = _read_json(folder / "sentence_bert_config.json").get("max_seq_length")
    limit = asked or min(declared or tokenizer.model_max_length, positions)
    return int(limit) if limit < NO_LIMIT_TOKENS else FALLBACK_TOKENS
