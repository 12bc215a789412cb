"""Running a grading as a user does, and measuring what the grader itself costs."""

import json
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from searchgrade.data.manifest import Manifest
from searchgrade.formats import tables

SEARCHGRADE = str(Path(sys.executable).with_name("searchgrade"))
LAST_SHARED_RULE = {"dense": "verify_assets", "sparse": "build_starter", "alignment": "fit_ridge_baseline"}


def print_table(title: str, rows: Sequence[dict[str, Any]]) -> None:
    def line(cells: Iterable[Any]) -> str:
        return (
            "| "
            + " | ".join(f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in cells)
            + " |"
        )

    print(f"\n### {title}\n", line(rows[0]), "|---" * len(rows[0]) + "|", sep="\n")
    print(*(line(row.values()) for row in rows), sep="\n", flush=True)


def _graders_rss_bytes(process: psutil.Process) -> int:
    """Of a process and its descendants, down to the sandbox."""
    with suppress(psutil.Error):
        if process.name() != "bwrap":
            return int(process.memory_info().rss) + sum(map(_graders_rss_bytes, process.children()))
    return 0


@dataclass(frozen=True)
class Run:
    seconds: float
    rss_bytes: int


@dataclass(frozen=True)
class Graded:
    folder: Path
    run: Run
    cached: Run

    @property
    def details(self) -> dict[str, Any]:
        details: dict[str, Any] = json.loads((self.folder / "details.json").read_bytes())
        return details

    @property
    def metrics(self) -> dict[str, float]:
        metrics: dict[str, float] = self.details["metrics"]
        return metrics

    @property
    def dataset(self) -> Manifest:
        return Manifest(**json.loads((self.folder / ".steps" / "replay.json").read_bytes())["dataset"])

    @property
    def costs(self) -> dict[str, Any]:
        builds = [
            row for row in tables.read_rows(self.folder / "builds.parquet") if row["role"] == "candidate"
        ]
        inside = sum(row["seconds"] for row in (*builds, *tables.read_rows(self.folder / "calls.parquet")))
        return {
            "documents": f"{self.dataset.documents:,}",
            "queries": f"{self.dataset.queries:,}",
            "outside the submissions, s": self.run.seconds - inside,
            "all cached, s": self.cached.seconds,
            "grader's memory, MiB": self.run.rss_bytes >> 20,
        }


@dataclass
class Workbench:
    """Data is kept between runs of the benchmarks. Results never are."""

    cache: Path
    scratch: Path
    seed: int
    collections: Sequence[Path]
    tasks: Sequence[str]
    sets: Sequence[str]
    gradings: int = 0

    def new_results(self) -> Path:
        self.gradings += 1
        return self.scratch / f"results-{self.gradings}"

    def command(self, target: str, results: Path, **config: Any) -> list[str]:
        config |= {"results": results, "cache": self.cache, "seed": self.seed}
        words = (
            f"{key}={json.dumps(value) if isinstance(value, dict) else value}"
            for key, value in config.items()
        )
        return [SEARCHGRADE, "run", target, "--config", *words]

    def time(self, command: Sequence[str]) -> Run:
        log, started, rss_bytes = self.scratch / "log", time.monotonic(), 0
        with (
            log.open("w") as file,
            psutil.Popen(command, cwd=self.scratch, stdout=file, stderr=file) as process,
        ):
            while True:
                rss_bytes = max(rss_bytes, _graders_rss_bytes(process))
                with suppress(subprocess.TimeoutExpired):
                    process.communicate(timeout=0.25)
                    break
        if process.returncode:
            sys.exit(f"{' '.join(command)} failed:\n{log.read_text()[-3000:]}")
        return Run(time.monotonic() - started, rss_bytes)

    def grade(
        self, task: str, submission: str | Path = "tuned", dataset: str | Path = "demo", **options: Any
    ) -> Graded:
        """The data is verified and the baseline is built before the clock starts."""
        results = self.new_results()
        command = self.command(
            f"reward_{task}", results, submission=submission, dataset=dataset, **{task: options}
        )
        self.time([*command, "--until", LAST_SHARED_RULE[task]])
        graded = Graded(
            results / task / Path(dataset).name / Path(submission).name,
            self.time(command),
            self.time(command),
        )
        for remark in filter(
            None, [graded.details["reason"] and graded.details["message"], *graded.details["disturbances"]]
        ):
            print(f"{task}, {Path(submission).name}: {remark}", file=sys.stderr)
        return graded
