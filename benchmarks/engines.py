"""The bundled engines beside their references, graded under the real limits."""

import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.data.sets import SETS, folder_of
from benchmarks.grading import Graded, Workbench, print_table


def _sets(bench: Workbench, task: str) -> Iterator[tuple[str, Path]]:
    for name in SETS[task]:
        if not bench.sets or name in bench.sets:
            yield name, folder_of(task, name, bench.cache, bench.seed)


def _dense_row(name: str, graded: Graded, stock: Graded) -> dict[str, object]:
    metrics = graded.metrics
    return {
        "set": name,
        "Accuracy@3": metrics["accuracy"],
        "P95, ms": 1000 * metrics["p95_seconds"],
        "faiss-stock's Accuracy@3": stock.metrics["accuracy"],
        "its P95, ms": 1000 * stock.metrics["p95_seconds"],
        "times faster": stock.metrics["p95_seconds"] / metrics["p95_seconds"],
        "cold start, ms": 1000 * metrics["cold_start_seconds"],
        "build, s": metrics["build_seconds"],
        "index, MiB": metrics["index_bytes"] / 2**20,
    }


def dense(bench: Workbench) -> None:
    """`tuned` and `faiss-stock` on real embeddings, and on each generated set at full size."""
    rows = []
    for name, folder in _sets(bench, "dense"):
        is_file = (folder / "doc.npy").exists()
        options = {"query_vectors": str(folder / "queries.npy"), "queries": 1000} if is_file else {}
        tuned, stock = (
            bench.grade("dense", engine, folder / "doc.npy" if is_file else folder, rounds=3, **options)
            for engine in ("tuned", "faiss-stock")
        )
        rows.append(_dense_row(name, tuned, stock))
        print(rows[-1], file=sys.stderr)
    print_table("Dense", rows)


def sparse(bench: Workbench) -> None:
    """`tuned` and the starter on real prose, and on each generated set at full size."""
    names = ("starter_seconds", "seconds", "speedup", "starter_ndcg_at_10", "ndcg_at_10")
    names += ("starter_recall_at_100", "recall_at_100", "overlap_at_10", "build_seconds")
    rows = []
    for name, folder in _sets(bench, "sparse"):
        graded = bench.grade("sparse", "tuned", folder, rounds=3)
        rows.append({"set": name, **{key: graded.metrics[key] for key in names}})
        print(rows[-1], file=sys.stderr)
        shutil.rmtree(graded.folder.parents[2])
    print_table("Sparse", rows)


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


def hardness(bench: Workbench) -> None:
    """The generated data beside the figures of real data."""
    _run_script("dense_hardness", "--seed", str(bench.seed))
    _run_script("sparse_bands", folder_of("sparse", "full", bench.cache, bench.seed))


def peers(bench: Workbench) -> None:
    """The sparse engines beside Seismic on real prose, if SEISMIC_PYTHON names an interpreter that has it."""
    _run_script("sparse_peers", folder_of("sparse", "prose", bench.cache, bench.seed))
