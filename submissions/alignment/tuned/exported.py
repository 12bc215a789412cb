"""The backbone as an 8-bit ONNX graph, which starts in a tenth of the time that importing torch takes."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from encoder import EncoderSettings
from tokenizers import Tokenizer

GRAPH = "graph.onnx"
TOKENIZER = "tokenizer.json"
# A batch this small stays in the CPU's cache.
BATCH_TOKENS = 384

# Unless this is set before its import, ONNX Runtime stores a device id and reports its use to its maker.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


class ExportedEncoder:
    def __init__(self, folder: Path, settings: EncoderSettings) -> None:
        # Not at the top: an interpreter without it can still encode through torch.
        import onnxruntime

        self._settings = settings
        self._tokenizer = Tokenizer.from_file(str(folder / TOKENIZER))
        options = onnxruntime.SessionOptions()
        # A thread takes whole batches: that scales better than splitting each small product, and the
        # vectors do not depend on the number of threads.
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(folder / GRAPH, options, ["CPUExecutionProvider"])

    def encode(self, texts: Sequence[str], *, queries: bool) -> np.ndarray:
        if not texts:
            return np.empty((0, 0), dtype=np.float32)
        tokens = tokenize(self._tokenizer, texts, self._settings, queries=queries)
        batches = _batches(tokens)
        with ThreadPoolExecutor(_threads()) as pool:
            parts = list(pool.map(lambda rows: self._embed([tokens[row] for row in rows]), batches))
        return np.concatenate(parts)[np.argsort(np.concatenate(batches))]

    def _embed(self, tokens: list[list[int]]) -> np.ndarray:
        token_ids = np.array(tokens, dtype=np.int64)
        return self._session.run(None, {"token_ids": token_ids, "mask": np.ones_like(token_ids)})[0]


def tokenize(
    tokenizer: Tokenizer, texts: Sequence[str], settings: EncoderSettings, *, queries: bool
) -> list[list[int]]:
    prompt = settings.prompt if queries else settings.document_prompt
    return [tokenizer.encode(prompt + text).ids or [0] for text in texts]


def _threads() -> int:
    return int(os.environ.get("OMP_NUM_THREADS") or len(os.sched_getaffinity(0)))


def _batches(tokens: list[list[int]]) -> list[list[int]]:
    """Rows of one length share a batch, so nothing is padded."""
    by_length: dict[int, list[int]] = {}
    for row, ids in enumerate(tokens):
        by_length.setdefault(len(ids), []).append(row)
    batches = []
    for length, rows in sorted(by_length.items(), reverse=True):
        size = max(1, BATCH_TOKENS // length)
        batches += [rows[start : start + size] for start in range(0, len(rows), size)]
    return batches
