"""all-MiniLM-L6-v2 with 8-bit weights, which encodes half a million lines on a CPU in under an hour."""

import os
from collections.abc import Sequence

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from searchgrade.terminal import progress_bar

_REPOSITORY = "Xenova/all-MiniLM-L6-v2"
DIMENSION = 384
_BATCH_PIECES = 1024


def tokenizer() -> Tokenizer:
    loaded = Tokenizer.from_file(hf_hub_download(_REPOSITORY, "tokenizer.json"))
    loaded.no_padding()
    loaded.no_truncation()
    return loaded


def encode(texts: Sequence[Sequence[int]]) -> np.ndarray:
    """Return a unit vector for each list of word pieces."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = os.process_cpu_count()
    model = onnxruntime.InferenceSession(hf_hub_download(_REPOSITORY, "onnx/model_quantized.onnx"), options)
    start, end = map(tokenizer().token_to_id, ("[CLS]", "[SEP]"))
    vectors, lengths = np.empty((len(texts), DIMENSION), np.float32), np.array(list(map(len, texts)))
    batches = []
    for length in np.unique(lengths):  # texts of one length need no padding
        places = np.flatnonzero(lengths == length)
        batches += np.array_split(places, -(-len(places) * (length + 2) // _BATCH_PIECES))
    for places in progress_bar(batches, "Encoding"):
        pieces = np.array([[start, *texts[place], end] for place in places])
        inputs = {"input_ids": pieces, "attention_mask": np.ones_like(pieces), "token_type_ids": 0 * pieces}
        vectors[places] = model.run(None, inputs)[0].mean(axis=1)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
