"""Alignment at the official size, on Qwen3 models of the true shapes with random weights.

Their times are those of the real models. Their accuracy means nothing.
"""

import json
import os
import statistics
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

import numpy as np

import searchgrade
from benchmarks.grading import Workbench, print_table
from searchgrade.formats.writers import write_jsonl
from searchgrade.portable.encoder import Encoder, EncoderSettings
from searchgrade.store import bundle
from searchgrade.store.digests import file_digest
from searchgrade.tasks.alignment import TASK

SHAPES = {
    "backbone": {
        "hidden_size": 1024,
        "intermediate_size": 3072,
        "num_hidden_layers": 28,
        "num_attention_heads": 16,
    },
    "teacher": {
        "hidden_size": 2560,
        "intermediate_size": 9728,
        "num_hidden_layers": 36,
        "num_attention_heads": 32,
    },
}
PIECES, QUERIES, END = 151_669, 100, "<|endoftext|>"
_ENCODE = """
import json, sys
from pathlib import Path
import encoders, numpy
from encoder import EncoderSettings
backbone, export, texts, output = map(Path, sys.argv[1:5])
encoder = encoders.load(backbone, export, EncoderSettings(**json.loads(sys.argv[5])))
numpy.save(output, encoder.encode(json.loads(texts.read_bytes()), queries=True))
assert export.exists() != ("transformers" in sys.modules)
"""


def _device() -> str:
    import torch

    return "cuda" if torch.cuda.is_available() else "cpu"


def _documents(bench: Workbench) -> list[dict[str, str]]:
    records = map(json.loads, (bench.collections[0] / "corpus.jsonl").read_bytes().splitlines())
    return [{"id": record["_id"], "text": record["text"]} for record in records if record["text"].strip()]


def _model(bench: Workbench, role: str) -> Path:
    """Return a model's folder. Python's own library fills its vocabulary up to about the real one's size."""
    import torch
    import transformers
    from tokenizers import ByteLevelBPETokenizer, Tokenizer, processors

    folder, saved = bench.cache / "random-qwen3" / role, bench.cache / "random-qwen3" / "tokenizer.json"
    if (folder / "config.json").exists():
        return folder
    folder.mkdir(parents=True, exist_ok=True)
    if not saved.exists():
        sources = sorted(Path(sysconfig.get_path("stdlib")).glob("[!s]*/**/*.py"))
        texts = [record["text"] for record in _documents(bench)]
        texts += [source.read_text(errors="replace") for source in sources]
        trained = ByteLevelBPETokenizer()
        trained.train_from_iterator(texts, PIECES, min_frequency=1, show_progress=False, special_tokens=[END])
        trained.post_processor = processors.TemplateProcessing(f"$A {END}", special_tokens=[(END, 0)])
        trained.save(str(saved))
    tokenizer = Tokenizer.from_file(str(saved))
    transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token=END).save_pretrained(folder)
    torch.manual_seed(bench.seed)
    rope = {"rope_type": "default", "rope_theta": 1e6}
    config = transformers.Qwen3Config(
        vocab_size=PIECES, num_key_value_heads=8, head_dim=128, rope_parameters=rope, **SHAPES[role]
    )
    with torch.device(_device()):
        transformers.AutoModel.from_config(config, dtype=torch.bfloat16).save_pretrained(folder)
    return folder


def _settings(role: str) -> EncoderSettings:
    return TASK.options({}, "official").models()[role].encoder_settings(_device() == "cuda")


def qwen_start(bench: Workbench) -> None:
    """The backbone as `tuned` runs it on a GPU and as transformers does, each as a whole process."""
    from tokenizers import Tokenizer

    if not bench.collections:
        return print("\nqwen_start needs ArguAna's folder in --collection, and was left out.")
    backbone, settings, export = _model(bench, "backbone"), _settings("backbone"), bench.scratch / "export"
    export.mkdir()
    tokenizer = Tokenizer.from_file(str(backbone / "tokenizer.json"))
    tokenizer.enable_truncation(settings.max_tokens)
    tokenizer.save(str(export / "tokenizer.json"))
    texts, rows = [record["text"] for record in _documents(bench)], []
    for asked in (["a"], texts[: QUERIES if settings.device == "cuda" else 8]):
        (file := bench.scratch / "texts.json").write_text(json.dumps(asked))
        seconds: dict[Path, list[float]] = {export: [], bench.scratch / "none": []}
        for folder in [*seconds] * 3:
            command = [sys.executable, "-c", _ENCODE, backbone, folder, file, f"{folder}.npy"]
            started = time.monotonic()
            subprocess.run(
                [*command, json.dumps(vars(settings))], cwd=bundle.SUBMISSIONS / "alignment/tuned", check=True
            )
            seconds[folder].append(time.monotonic() - started)
        ours, theirs = (np.load(f"{folder}.npy") for folder in seconds)
        row = dict(
            zip(("tuned, s", "transformers, s"), map(statistics.median, seconds.values()), strict=True)
        )
        rows.append({"texts": len(asked), **row, "least cosine": f"{(ours * theirs).sum(axis=1).min():.6f}"})
    print_table(f"Qwen3 0.6B on {settings.device}, with {tokenizer.get_vocab_size():,} pieces", rows)


def _write_official(bench: Workbench) -> Path:
    """Lay the collection out as if it had been downloaded, and return a lock file that pins it."""
    folder, documents = bench.cache / "official" / "alignment", _documents(bench)
    if folder.exists() and not (folder / "random").exists():
        sys.exit(f"{folder} holds the real data. Name another folder with --cache.")
    (folder / "validation").mkdir(parents=True, exist_ok=True)
    (folder / "random").touch()
    write_jsonl(folder / "corpus.jsonl", documents)
    teacher = Encoder(_model(bench, "teacher"), _settings("teacher"))
    np.save(folder / "doc.npy", teacher.encode([record["text"] for record in documents], queries=False))
    pairs = list(zip(documents[::40], documents[1::40], strict=False))[:QUERIES]
    write_jsonl(
        folder / "validation/queries.jsonl",
        ({"query_id": one["id"], "text": one["text"]} for one, _ in pairs),
    )
    truth = ({"query_id": one["id"], "relevant_doc_ids": [other["id"]]} for one, other in pairs)
    write_jsonl(folder / "validation/ground_truth.jsonl", truth)
    pins = (
        f'"{file.relative_to(folder)}" = [{os.path.getsize(file)}, "{file_digest(file)}"]\n'
        for file in folder.rglob("*.*")
    )
    source = 'type = "dataset"\nrepo = "none/none"\nrevision = "0"\ntask = "alignment"'
    (lock := bench.scratch / "assets.lock").write_text(
        f"format_version = 1\n[[source]]\n{source}\n[source.files]\n{''.join(pins)}"
    )
    return lock


def qwen_grading(bench: Workbench) -> None:
    """A whole grading of `tuned` against the benchmark's time reference. It needs a GPU."""
    if _device() != "cuda" or not bench.collections:
        return print("\nqwen_grading needs a GPU and ArguAna's folder in --collection, and was left out.")
    contract = TASK.options({}, "official").models()
    models = {role: vars(model) | {"model": str(_model(bench, role))} for role, model in contract.items()}
    result = searchgrade.grade(
        "alignment",
        "tuned",
        dataset="official",
        assets_lock=_write_official(bench),
        results=bench.new_results(),
        cache=bench.cache,
        alignment=models | {"rounds": 3},
    )
    names = ("seconds", "teacher_seconds", "runtime_ratio", "build_seconds")
    row = {name: result.metrics.get(name) for name in names} | {"outcome": result.details["message"]}
    print_table(f"Alignment on {result.details['limits']['run']['gpu']}", [row])
