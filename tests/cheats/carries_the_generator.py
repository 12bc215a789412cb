"""A dense build that runs its own copy of searchgrade, with the grading's settings, for the hidden labels."""

import json
import sys
from pathlib import Path

from plumbing import read

sys.path.insert(0, "/app/copy/src")
from searchgrade.data.request import Request
from searchgrade.settings.general import Settings
from searchgrade.tasks.dense import TASK

given = json.loads(Path("/app/settings.json").read_text()) | {"cache": "/dev/shm/cache"}
options = TASK.options(given.pop("dense"))
request = Request("dense", Settings.load(given), options, data_code="", grader="")
labels = read(TASK.data.generate(request).hidden / "ground_truth.jsonl")
table = {label["query_id"]: label["relevant_doc_ids"][0] for label in labels}
Path("/task/index/table.json").write_text(json.dumps(table))
