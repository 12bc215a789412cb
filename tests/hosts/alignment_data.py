"""Writes a tiny alignment task for slurm.sh: files for a hub, a lock file that pins them, and a backbone."""

import hashlib
import sys
from pathlib import Path

import numpy as np
import tiny_models
from harness import write_lines, write_submission

folder = Path(sys.argv[1])
data = folder / "hub/datasets/a/b/resolve/1"
write_lines(data / "corpus.jsonl", ({"_id": f"d{row}", "text": f"text {row}"} for row in range(20)))
np.save(data / "doc.npy", np.random.default_rng(0).normal(size=(20, 8)).astype("f4"))
write_lines(
    data / "validation/queries.jsonl", ({"query_id": f"q{row}", "text": f"ask {row}"} for row in range(6))
)
truth = ({"query_id": f"q{row}", "relevant_doc_ids": [f"d{row}"]} for row in range(6))
write_lines(data / "validation/ground_truth.jsonl", truth)
pins = "".join(
    f'"{file.relative_to(data)}" = [{file.stat().st_size}, "{hashlib.sha256(file.read_bytes()).hexdigest()}"]\n'
    for file in data.rglob("*.*")
)
source = 'type = "dataset"\nrepo = "a/b"\nrevision = "1"\ntask = "alignment"'
(folder / "assets.lock").write_text(f"format_version = 1\n[[source]]\n{source}\n[source.files]\n{pins}")
(tiny_models.bert(folder / "backbone") / "model.safetensors").chmod(0o644)
write_submission(folder / "app")
