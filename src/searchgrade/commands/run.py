"""`searchgrade run`: Snakemake with our Snakefile, from any folder."""

import os
import sys
from itertools import pairwise
from pathlib import Path

from searchgrade.extras import require_extras
from searchgrade.store.bundle import SNAKEFILE

_HELP = """\
usage: searchgrade run TARGET... [OPTION...] [--config KEY=VALUE ...]

Runs the workflow. Name the targets first: --config takes every word after it.
  searchgrade run reward_TASK --config submission=mine dataset=demo

targets:
  reward_TASK          grade on one task: {tasks}
  all                  grade on every task
  leaderboard          rank everything in `results`, after grading `task`
  calibrate            check that `task` is sound on the dataset
  fetch                only download the data and models of `task`
  a result's file      such as results/TASK/demo/tuned/reward.txt

options:
  --config KEY=VALUE   settings, which config/README.md lists
  --configfile FILE    settings from a YAML file
  -n, --dry-run        show what would run, and change nothing
  -R, --forcerun RULE  run a rule again, and those after it
  --until RULE         stop after a rule
  --verbose            show all that Snakemake says
  --workflow-profile slurm   submit the heavy steps to a cluster

Every other option of Snakemake works too. `snakemake --help` lists them."""


def main(words: list[str]) -> int:
    if {"-h", "--help"} & set(words):
        from searchgrade.tasks import task_names

        print(_HELP.format(tasks=", ".join(task_names())))
        return 0
    options = pairwise(part for word in words for part in word.split("=", 1))
    if any(
        flag in ("--workflow-profile", "--executor", "-e") and Path(value).name == "slurm"
        for flag, value in options
    ):
        require_extras(["slurm"], "A run on Slurm")
    os.execv(sys.executable, [sys.executable, "-Pm", "snakemake", "--snakefile", str(SNAKEFILE), *words])
