"""The `searchgrade` command. Each subcommand's module is imported only when it is called."""

import argparse
import importlib
import os
import sys
from pathlib import Path
from typing import Any

from searchgrade.errors import GradingError, explain


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="searchgrade", description="Grades retrieval systems.")
    commands = parser.add_subparsers(dest="command", required=True)
    grade = commands.add_parser("grade", help="grade one submission")
    grade.add_argument("task")
    grade.add_argument("submission", help="a folder, or a bundled name such as tuned")
    grade.add_argument("--name", help="of the result's folder")
    grade.add_argument("--json", dest="as_json", action="store_true", help="print the result as one object")

    task = commands.add_parser("task", help="write a task to hand out, with its statement, data and check")
    task.add_argument("task")
    task.add_argument("folder", type=Path)
    task.add_argument("--harbor", action="store_true", help="write it as a task for Harbor")

    for command in (grade, task):
        command.add_argument(
            "--config", nargs="+", action="extend", default=[], metavar="KEY=VALUE", help="settings"
        )

        command.add_argument("--configfile", type=Path, help="settings in a YAML file, beneath --config")

    commands.add_parser("run", help="run targets of the workflow, with any of Snakemake's options")

    doctor = commands.add_parser("doctor", help="say what this host can enforce, and how to fix the rest")
    doctor.add_argument("--cgroup-parent", type=Path, help="a cgroup that an administrator prepared")
    doctor.add_argument("--python", help="the submissions' interpreter, as in the `python` setting")

    new = commands.add_parser("new", help="start a submission from a bundled one")
    new.add_argument("task")
    new.add_argument("folder", type=Path)
    new.add_argument("--from", dest="source", default="tuned", help="a bundled name (default: tuned)")

    export = commands.add_parser("export", help="print a result's ranking as a TREC run file")
    export.add_argument("result", type=Path, help="the folder that holds details.json")
    export.add_argument("--role", default="candidate", help="or the name of a reference")
    export.add_argument(
        "--round", dest="round_number", type=int, help="default: the scored or the first round"
    )

    compare = commands.add_parser("compare", help="say how a second result differs from a first")
    compare.add_argument(
        "first", type=Path, help="a result's folder. Alone, it is compared with its history."
    )
    compare.add_argument("second", type=Path, nargs="?")
    compare.add_argument(
        "--json", dest="as_json", action="store_true", help="print one object, with all changes"
    )

    replay = commands.add_parser("replay", help="repeat one call of a result in the same sandbox")
    replay.add_argument("result", type=Path, help="the folder that holds details.json")
    replay.add_argument("call", help="its name in calls.parquet, or `build`")

    clean = commands.add_parser("clean", help="show what old results and unused data cost, or remove them")
    clean.add_argument("kinds", nargs="*", help="what to remove: history, indexes, data (default: nothing)")
    clean.add_argument("--results", type=Path, action="append", default=[], help="may be given several times")
    clean.add_argument("--cache", type=Path)
    return parser


def main() -> None:
    if sys.argv[1:2] == ["run"]:  # whose options are Snakemake's
        arguments: dict[str, Any] = {"command": "run", "words": sys.argv[2:]}
    else:
        arguments = vars(_parser().parse_args())
    command = importlib.import_module(f"searchgrade.commands.{arguments.pop('command')}")
    try:
        sys.exit(command.main(**arguments))
    except BrokenPipeError:
        os._exit(1)
    except (GradingError, OSError) as error:
        sys.exit(f"Error: {explain(error)}")
    except KeyboardInterrupt:
        sys.exit(130)
