"""Beat an unpruned inverted index."""

from searchgrade.tasks import DATA, Task

TASK = Task(
    name="sparse",
    app="/app",
    build_arguments=("--corpus", f"{DATA}/corpus.jsonl"),
    measures={"ndcg_at_10": "nDCG@10", "recall_at_100": "R@100"},
    headline=("ndcg_at_10", "speedup"),
    rules="It must be Python source in one process with one thread, behind a thin shell launcher at most. "
    "Installed packages such as NumPy are allowed. It may not compile code or load machine code of its own.",
    bundled=("starter", "tuned"),
    baseline="starter",
    references=("starter",),
    python_only=True,
)
