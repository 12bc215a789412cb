"""The `searchgrade` command. Each subcommand's module is imported only when it is called."""

import argparse
import importlib
import os
import sys
from pathlib import Path

from searchgrade.errors import GradingError
from searchgrade.tasks import NAMES
from searchgrade.text import printable


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="searchgrade", description="Grades retrieval systems.")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser(
        "run", help="run a target, with any of Snakemake's options: run reward_dense --config ..."
    )

    doctor = commands.add_parser("doctor", help="say what this host can enforce, and how to fix the rest")
    doctor.add_argument("--cgroup-parent", type=Path, help="a cgroup that an administrator prepared")

    new = commands.add_parser("new", help="start a submission from a bundled one")
    new.add_argument("task", choices=NAMES)
    new.add_argument("folder", type=Path)
    new.add_argument("--from", dest="source", default="tuned", help="a bundled name (default: tuned)")

    export = commands.add_parser("export", help="print a result's ranking as a TREC run file")
    export.add_argument("result", type=Path, help="the folder that holds details.json")
    export.add_argument("--role", default="candidate", help="or a reference: starter, ridge, teacher")
    export.add_argument(
        "--round", dest="round_number", type=int, help="default: the scored or the first round"
    )

    replay = commands.add_parser("replay", help="repeat one call of a result in the same sandbox")
    replay.add_argument("result", type=Path, help="the folder that holds details.json")
    replay.add_argument("call", help="its name in calls.parquet, or `build`")
    return parser


def main() -> None:
    if sys.argv[1:2] == ["run"]:
        from searchgrade.bundle import SNAKEFILE

        os.execv(
            sys.executable, [sys.executable, "-Pm", "snakemake", "--snakefile", str(SNAKEFILE), *sys.argv[2:]]
        )
    arguments = vars(_parser().parse_args())
    command = importlib.import_module(f"searchgrade.commands.{arguments.pop('command')}")
    try:
        sys.exit(command.main(**arguments))
    except BrokenPipeError:
        os._exit(1)
    except (GradingError, OSError) as error:
        sys.exit(f"Error: {printable(str(error))}")
