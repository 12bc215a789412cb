"""The bundled engines beside their references, graded under the real limits."""

import subprocess
import sys
from pathlib import Path

from benchmarks.grading import Graded, Workbench, print_table
from searchgrade.steps.spec import gradings_for


def _dense_row(name: str, graded: Graded, slowest: Graded) -> dict[str, object]:
    metrics = graded.metrics
    return {
        "engine": name,
        "Accuracy@3": metrics["accuracy"],
        "P95, ms": 1000 * metrics["p95_seconds"],
        "times faster": slowest.metrics["p95_seconds"] / metrics["p95_seconds"],
        "cold start, ms": 1000 * metrics["cold_start_seconds"],
        "build, s": metrics["build_seconds"],
        "index, MiB": metrics["index_bytes"] / 2**20,
        "reward": graded.details["reward"],
    }


def dense(bench: Workbench) -> None:
    """`tuned` and `faiss-stock` at full size."""
    graded = {
        name: bench.grade("dense", name, "full", queries=1000, rounds=3) for name in ("tuned", "faiss-stock")
    }
    print_table(
        "Dense, full size", [_dense_row(name, one, graded["faiss-stock"]) for name, one in graded.items()]
    )
    print_table("The grader's cost: dense", [graded["tuned"].costs])


def sparse(bench: Workbench) -> None:
    """`tuned` and the starter at full size."""
    graded = bench.grade("sparse", "tuned", "full")
    print_table(
        "Sparse, full size", [{"figure": name, "value": value} for name, value in graded.metrics.items()]
    )
    print_table("The grader's cost: sparse", [graded.costs])


def alignment(bench: Workbench) -> None:
    """`tuned`, ridge and the teacher on each collection, with 1,000 hidden queries."""
    graded = {
        Path(name).name: bench.grade("alignment", "tuned", name, queries=1000, rounds=1)
        for name in (*bench.collections, "demo")
    }
    names = (
        "baseline_accuracy",
        "teacher_accuracy",
        "accuracy",
        "seconds",
        "teacher_seconds",
        "runtime_ratio",
        "build_seconds",
    )
    rows = [
        {"collection": name, **{key: one.metrics[key] for key in names}, "reward": one.details["reward"]}
        for name, one in graded.items()
    ]
    print_table("Alignment", rows)
    print_table("The grader's cost: alignment", [one.costs for one in graded.values()])


def real_text(bench: Workbench) -> None:
    """Dense and sparse `tuned` on each collection."""
    for task, names in (
        ("dense", ("accuracy", "p95_seconds")),
        ("sparse", ("ndcg_at_10", "recall_at_100", "overlap_at_10", "speedup")),
    ):
        graded = {
            folder.name: bench.grade(
                task,
                "tuned",
                folder,
                rounds=3,
                **({"queries": 1000, "given_vectors": "ignore"} if task == "dense" else {}),
            )
            for folder in bench.collections
        }
        rows = [
            {
                "collection": name,
                "queries": one.dataset.queries,
                **{key: one.metrics[key] for key in names},
                "status": one.details["status"],
            }
            for name, one in graded.items()
        ]
        if rows:
            print_table(f"Real text: {task}", rows)


def _run_script(name: str, *arguments: str | Path) -> None:
    print(f"\n### {name}\n", flush=True)
    subprocess.run([sys.executable, Path(__file__).with_name(f"{name}.py"), *arguments], check=True)


def _sparse_folder(bench: Workbench) -> Path:
    """Return `full` as one folder in the task's layout, made of links."""
    if not (folder := bench.scratch / "sparse-data").exists():
        (grading,) = gradings_for("sparse", {"dataset": "full", "cache": bench.cache, "seed": bench.seed})
        located = grading.task.data.generate(grading.request)
        folder.mkdir()
        parts = {"corpus.jsonl": located.corpus / "corpus.jsonl", "validation": located.public}
        for name, target in (parts | {"hidden": located.hidden}).items():
            (folder / name).symlink_to(str(target))
    return folder


def hardness(bench: Workbench) -> None:
    """The generated data beside the figures of real data."""
    _run_script("dense_hardness", "--seed", str(bench.seed))
    _run_script("sparse_bands", _sparse_folder(bench))


def peers(bench: Workbench) -> None:
    """The sparse engines beside Seismic, if pyseismic-lsr is installed."""
    _run_script("sparse_peers", _sparse_folder(bench))
