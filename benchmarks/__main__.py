"""Runs benchmarks and prints their tables. Use a quiet machine; all take about six hours on 2 cores."""

import argparse
import tempfile
from pathlib import Path

from benchmarks import cost, engines, grader, qwen, readers, training
from benchmarks.grading import Workbench
from searchgrade.sandbox.host import describe_host
from searchgrade.tasks import task_names

BENCHMARKS = {
    run.__name__: run
    for run in (
        *(grader.clock, grader.hashing, engines.dense, engines.sparse, engines.alignment, engines.real_text),
        *(engines.hardness, engines.peers),
        *(qwen.qwen_start, qwen.qwen_grading),
        *(cost.cost, cost.install),
        *(readers.readers, readers.large_file),
        *(training.quick, training.slots, training.steadiness),
        *(grader.interfaces, grader.scaling, grader.repeatability),
    )
}


def main() -> None:
    listing = "\n".join(f"  {name:14} {run.__doc__}" for name, run in BENCHMARKS.items())
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        epilog=listing,
        formatter_class=argparse.RawTextHelpFormatter,
    )
    parser.add_argument("names", nargs="*", help="default: all")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--task", action="append", help="for those that run on every task; may be repeated")
    parser.add_argument(
        "--set", action="append", default=[], help="for `dense` and `sparse`; may be repeated"
    )
    parser.add_argument("--cache", type=Path, default=Path("resources"))
    parser.add_argument(
        "--collection", type=Path, action="append", default=[], help="a BEIR folder; may be repeated"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - BENCHMARKS.keys():
        parser.error(f"there is no benchmark {unknown.pop()}")
    print(describe_host(), f"seed {arguments.seed}")
    collections = [folder.resolve() for folder in arguments.collection]
    with tempfile.TemporaryDirectory() as scratch:
        bench = Workbench(
            arguments.cache.resolve(),
            Path(scratch),
            arguments.seed,
            collections,
            arguments.task or task_names(),
            arguments.set,
        )
        for name in arguments.names or BENCHMARKS:
            BENCHMARKS[name](bench)


main()
