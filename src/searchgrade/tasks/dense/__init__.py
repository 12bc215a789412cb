"""Search a collection far larger than memory."""

from searchgrade.tasks import DATA, Task

TASK = Task(
    name="dense",
    app="/app",
    build_arguments=(
        *("--vectors", f"{DATA}/vectors.f32", "--metadata", f"{DATA}/metadata.jsonl"),
        *("--config", f"{DATA}/vector_config.json"),
    ),
    measures={"accuracy": "Success@3"},
    headline=("accuracy", "p95_seconds"),
    rules="It must search the given vectors for each query. It may keep a service running between calls, "
    "compile programs, and read the corpus at query time.",
    bundled=("exact", "faiss-stock", "tuned"),
    serves=True,
)
