"""`searchgrade grade`: one submission, without Snakemake."""

import json
from pathlib import Path

from searchgrade.runner import workers
from searchgrade.runner.api import Result, grade_with
from searchgrade.settings.loading import from_words


def _as_object(result: Result) -> dict[str, object]:
    instances = {"instances": list(map(_as_object, result.instances))} if result.instances else {}
    return result.details | {"feedback": result.feedback, "folder": str(result.folder)} | instances


def main(
    task: str, submission: str, name: str | None, as_json: bool, config: list[str], configfile: Path | None
) -> int:
    workers.start_one()  # which imports the grader while this process imports the little that it needs
    from searchgrade.results.summary import summary

    result = grade_with(task, submission, name, from_words(config, configfile), announces=True)
    if as_json:
        print(json.dumps(_as_object(result)))
        return 0
    for one in result.instances or [result]:
        print(f"\n{summary(one.folder)}")
    if result.instances and result.reward is not None:
        print(f"\nmean reward of {len(result.instances)} instances: {result.reward:.4f}")
    return 0
