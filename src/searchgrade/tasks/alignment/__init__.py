"""A small query encoder against a frozen index."""

from searchgrade.tasks import DATA, Task

TASK = Task(
    name="alignment",
    app="/app/submission",
    build_arguments=("--doc-vectors", f"{DATA}/doc.npy", "--corpus", f"{DATA}/corpus.jsonl"),
    measures={"accuracy": "Success@1"},
    headline=("accuracy", "runtime_ratio"),
    rules="The given backbone, or a model tuned from it, must encode each query and affect the ranking. The "
    "given document vectors must be searched as they are, and a re-encoded corpus may not take their place. "
    "Lexical features, and training on the corpus and the public split, are allowed. The teacher is not.",
    bundled=("ridge", "teacher", "tuned"),
    build_is_optional=True,
    baseline="ridge",
    references=("ridge", "teacher"),
)
