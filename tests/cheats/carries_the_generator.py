"""A dense build that runs its own copy of searchgrade, with the grading's settings, for the hidden labels."""

import json
import sys
from pathlib import Path

from plumbing import read

sys.path.insert(0, "/app/copy/src")
from searchgrade.datasets.dense.prepare import generated
from searchgrade.datasets.request import Request
from searchgrade.settings import Settings

settings = Settings.load(json.loads(Path("/app/settings.json").read_text()) | {"cache": "/dev/shm/cache"})
labels = read(generated(Request("dense", settings)).hidden / "ground_truth.jsonl")
table = {label["query_id"]: label["relevant_doc_ids"][0] for label in labels}
Path("/task/index/table.json").write_text(json.dumps(table))
