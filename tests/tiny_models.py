"""Tiny encoders with random weights, saved as Hugging Face folders. Nothing is downloaded."""

import json
import string
from pathlib import Path

import torch
import transformers
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

from searchgrade.portable.encoder import Encoder, EncoderSettings

DIMENSION = 32
SIZES = {"hidden_size": DIMENSION, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
END = "<|endoftext|>"


def bert(folder: Path, seed: int = 0) -> Path:
    """Like all-MiniLM-L6-v2: word pieces (here, letters), right padding, the mean of at most 128 tokens."""
    letters = string.ascii_lowercase + string.digits
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *(f"##{letter}" for letter in letters)]
    tokenizer = Tokenizer(models.WordPiece({piece: i for i, piece in enumerate(pieces)}, unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="[PAD]").save_pretrained(
        folder
    )
    torch.manual_seed(seed)
    config = transformers.BertConfig(vocab_size=len(pieces), initializer_range=0.2, **SIZES)
    transformers.BertModel(config).save_pretrained(folder)
    (folder / "sentence_bert_config.json").write_text(json.dumps({"max_seq_length": 128}))
    _save_pooling(folder, "mean_tokens")
    return folder


def qwen3(folder: Path, seed: int = 0) -> Path:
    """Like Qwen3-Embedding: byte tokens, left padding, and a last token that is also the padding token."""
    pieces = [*sorted(pre_tokenizers.ByteLevel.alphabet()), END]
    tokenizer = Tokenizer(models.BPE({piece: i for i, piece in enumerate(pieces)}, merges=[]))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.post_processor = processors.TemplateProcessing(f"$A {END}", special_tokens=[(END, 256)])
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, pad_token=END, eos_token=END, padding_side="left"
    ).save_pretrained(folder)
    torch.manual_seed(seed)
    config = transformers.Qwen3Config(
        vocab_size=len(pieces),
        num_key_value_heads=2,
        head_dim=8,
        max_position_embeddings=512,
        initializer_range=0.2,
        **SIZES,
    )
    transformers.Qwen3Model(config).save_pretrained(folder)
    _save_pooling(folder, "lasttoken")
    return folder


def _save_pooling(folder: Path, mode: str) -> None:
    (folder / "1_Pooling").mkdir(exist_ok=True)
    (folder / "1_Pooling" / "config.json").write_text(json.dumps({f"pooling_mode_{mode}": True}))


def vectors_of(collection: Path, model: Path):
    texts = [json.loads(line)["text"] for line in (collection / "corpus.jsonl").read_text().splitlines()]
    return Encoder(model, EncoderSettings()).encode(texts, queries=False)
