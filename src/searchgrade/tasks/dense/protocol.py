"""Each round restarts the submission from its index, and gives it one query vector a call."""

import functools
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from searchgrade.harness import quality
from searchgrade.harness.output import Contract, Ties
from searchgrade.harness.prepared_task import PreparedTask
from searchgrade.harness.protocol import Query
from searchgrade.harness.service import ServiceProtocol
from searchgrade.store.digests import digest_of
from searchgrade.tasks.dense.data.layout import exact_top
from searchgrade.tasks.dense.settings import DenseSettings

CONTRACT = Contract(fewest=3, most=3, ties=Ties.CORPUS_ORDER)


@functools.lru_cache(1)
def _config_of_one(file: str, data_digest: str) -> bytes:
    return orjson.dumps(orjson.loads(Path(file).read_bytes()) | {"rows": 1})


def _query_files(prepared: PreparedTask[DenseSettings], query: Query) -> dict[str, tuple[str, bytes]]:
    """Return the query as a split of its own, with one row."""
    config = _config_of_one(prepared.dataset.files["validation/vector_config.json"], prepared.dataset.digest)
    metadata = orjson.dumps({"row_id": 0, "query_id": query["query_id"]}) + b"\n"
    return {
        "--query-vectors": ("query_vectors.f32", query["content"]),
        "--query-metadata": ("query_metadata.jsonl", metadata),
        "--query-config": ("vector_config.json", config),
    }


PROTOCOL = ServiceProtocol(CONTRACT, _query_files)


def search_exactly(prepared: PreparedTask[DenseSettings], folder: Path) -> dict[str, Any]:
    """Return the digest and the quality of exact search without limits, which is this task's yardstick."""
    for name, path in prepared.corpus_files().items():
        (folder / name).symlink_to(path)
    key = prepared.answer_key
    vectors = np.stack([np.frombuffer(query["content"], "<f4") for query in key.queries])
    best = exact_top(folder, vectors, CONTRACT.most).tolist()
    ranked = {query_id: key.documents.ids(rows) for query_id, rows in zip(key.labels, best, strict=True)}
    return {"output": digest_of(ranked)} | quality.means(prepared.task.measures, key.labels, ranked)
