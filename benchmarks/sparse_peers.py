"""Times the starter, `tuned` and Seismic on one dataset and one CPU, and prints speed against quality.

    python3.11 -m venv seismic && seismic/bin/pip install --no-deps numpy orjson pyseismic-lsr==0.5.4
    SEISMIC_PYTHON=seismic/bin/python python benchmarks/sparse_peers.py DATASET [--work FOLDER] [--rounds N]

The engines run as plain processes, outside the sandbox, which would refuse Seismic's threads.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

import orjson

from searchgrade.formats.labels import read_qrels
from searchgrade.harness.batch import read_into_page_cache
from searchgrade.harness.quality import means, overlaps

SUBMISSIONS = Path(__file__).resolve().parents[1] / "submissions" / "sparse"
SEISMIC = Path(__file__).resolve().parent / "peers" / "seismic_engine.py"
# The postings that it keeps of an average term, which go to the rarer terms; its blocks for each posting; and
# the share of a block's weight that its summary keeps. The first has Seismic's defaults, with larger blocks.
SEISMIC_BUILDS = [(3500, 0.05, 0.4), (3500, 0.1, 0.7), (1500, 0.05, 0.7), (3500, 0.01, 0.9)]
# How many of a query's terms Seismic reads, and how readily it skips a block (1 skips the most).
SEISMIC_SETTINGS = [(5, 1.0), (10, 1.0), (10, 0.7), (20, 0.7), (30, 0.3)]

Command = list[str | Path]


@dataclass
class _Engine:
    name: str
    command: Command
    index: Path
    output: Path
    seconds: list[float] = field(default_factory=list)
    search_seconds: list[float] = field(default_factory=list)


def _run(command: Command) -> str:
    """Runs on one CPU, with this interpreter as `python`, and returns what was printed."""
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "PYTHONDONTWRITEBYTECODE": "1",
        **{f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "RAYON")},
    }
    cpus = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cpus)})
    try:
        return subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE, text=True).stdout
    finally:
        os.sched_setaffinity(0, cpus)


def _build(index: Path, command: Command) -> None:
    """Completes `command` with a new folder, which becomes `index`, unless that is already there."""
    if not index.is_dir():
        print(f"Building {index}", file=sys.stderr)
        partial = index.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        _run([*command, partial])
        partial.rename(index)


def _engines(corpus: Path, queries: Path, work: Path) -> list[_Engine]:
    engines = []
    for name in ("starter", "tuned"):
        index, output = work / name, work / f"{name}.jsonl"
        _build(index, [SUBMISSIONS / name / "build.sh", "--corpus", corpus, "--index-dir"])
        options: Command = ["--index-dir", index, "--queries", queries, "--output", output]
        engines.append(_Engine(name, [SUBMISSIONS / name / "run.sh", *options], index, output))
    if not (python := os.environ.get("SEISMIC_PYTHON")):
        print("Seismic is left out, since SEISMIC_PYTHON names no interpreter that has it.", file=sys.stderr)
    for built in SEISMIC_BUILDS if python else ():
        index = work / "-".join(map(str, ("seismic", *built, "index")))
        _build(index, [python, SEISMIC, "build", corpus, *map(str, built)])
        for searched in SEISMIC_SETTINGS:
            output = work / f"seismic-{len(engines)}.jsonl"
            command: Command = [python, SEISMIC, "search", index, queries, output, *map(str, searched)]
            engines.append(_Engine(f"Seismic, built {built}, searched {searched}", command, index, output))
    return engines


def _rankings(output: Path) -> dict[str, list[str]]:
    lines = map(orjson.loads, output.read_bytes().splitlines())
    return {line["query_id"]: [result["doc_id"] for result in line["results"]] for line in lines}


def main(folder: Path, work: Path | None = None, rounds: int = 3) -> None:
    """`work` keeps the indexes for the next call. Empty it when the dataset or an engine has changed."""
    split = folder / ("hidden" if (folder / "hidden").is_dir() else "validation")
    with tempfile.TemporaryDirectory(prefix="sparse-peers-") as scratch:
        engines = _engines(folder / "corpus.jsonl", split / "queries.jsonl", work or Path(scratch))
        for _ in range(rounds):
            for engine in engines:
                read_into_page_cache([engine.index])
                start = time.perf_counter()
                printed = _run(engine.command)
                engine.seconds.append(time.perf_counter() - start)
                if printed:
                    engine.search_seconds.append(float(printed.split()[-1]))
        runs = [_rankings(engine.output) for engine in engines]

    labels, baseline = read_qrels(split / "qrels.tsv"), statistics.median(engines[0].seconds)
    print("| engine | whole process | speed-up | search alone | NDCG@10 | Recall@100 | starter's top 10 |")
    print("|---|---|---|---|---|---|---|")
    for engine, run in zip(engines, runs, strict=True):
        seconds = statistics.median(engine.seconds)
        alone = f"{baseline / statistics.median(engine.search_seconds):.1f}x" if engine.search_seconds else ""
        quality = means({"ndcg": "nDCG@10", "recall": "R@100"}, labels, run)
        overlap = statistics.fmean(share for _, share in overlaps(run, runs[0], list(runs[0]), 10))
        print(
            f"| {engine.name} | {seconds:.2f} s | {baseline / seconds:.1f}x | {alone} "
            f"| {quality['ndcg']:.3f} | {quality['recall']:.3f} | {overlap:.3f} |"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="a dataset in the sparse task's layout")
    parser.add_argument("--work", type=Path, help="where indexes are kept and reused")
    parser.add_argument("--rounds", type=int, default=3)
    main(**vars(parser.parse_args()))
