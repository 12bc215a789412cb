"""`searchgrade grade`: one submission, without Snakemake."""

import json

import yaml

from searchgrade.errors import GradingError
from searchgrade.runner import workers
from searchgrade.runner.api import grade_with
from searchgrade.settings.loading import as_typed


def _settings(words: list[str]) -> dict[str, object]:
    settings = {}
    for key, equals, text in (word.partition("=") for word in words):
        if not equals:
            raise GradingError(f"--config takes KEY=VALUE, and {key!r} has no value.")
        try:
            settings[key] = yaml.safe_load(text)
        except yaml.YAMLError:
            settings[key] = text
    return as_typed(settings, words)


def main(task: str, submission: str, name: str | None, as_json: bool, config: list[str]) -> int:
    workers.start_one()  # which imports the grader while this process imports the little that it needs
    from searchgrade.results.summary import summary

    result = grade_with(task, submission, name, _settings(config), announces=True)
    print(
        json.dumps(result.details | {"folder": str(result.folder)})
        if as_json
        else f"\n{summary(result.folder)}"
    )
    return 0
