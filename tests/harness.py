"""Grading tiny real submissions on tiny data, in this process or through Snakemake."""

import json
import os
import subprocess
import sys
from pathlib import Path

from searchgrade import bundle
from searchgrade.datasets.dense import generate as dense
from searchgrade.datasets.sparse.generate import Generator
from searchgrade.pipeline import start, steps
from searchgrade.pipeline.grading import gradings_for
from searchgrade.pipeline.metrics import compute_metrics
from searchgrade.pipeline.reward import finalize_reward
from searchgrade.private import Key
from searchgrade.settings import Settings

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"
# The times are generous so that a busy host changes no test's outcome.
TINY = {
    "dense": {
        **{"documents": 60, "dimension": 8, "queries": 3, "public_queries": 2, "rounds": 1, "build_cpus": 1},
        **{"timeout_seconds": 20, "full_credit_p95_seconds": 20},
    },
    "sparse": {"documents": 400, "queries": 12, "public_queries": 6, "rounds": 1, "memory_bytes": 1 << 30},
    "alignment": {"queries": 12, "public_queries": 6, "rounds": 1, "cpus": 1, "build_cpus": 1},
}
for options in TINY.values():
    options["disturbance"] = "keep"


def write_submission(folder, *, build="", run="", edit="", answer=None):
    """`build` and `run` are shell. A run then answers correctly, after `edit` (Python) has changed `lines`."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "answer.py").write_text(Path(__file__).with_name("answer.py").read_text())
    (folder / "edit.py").write_text(edit)
    arguments = (
        "for word; do case $last in --output) OUT=$word;; --index-dir) DIR=$word;; esac; last=$word; done"
    )
    answer = 'exec python -S "$(dirname "$0")/answer.py" "$@"' if answer is None else answer
    for name, body in (("build.sh", build), ("run.sh", f"{run}\n{answer}")):
        (folder / name).write_text(f"#!/bin/sh\n{arguments}\n{body}\n")
        (folder / name).chmod(0o755)
    return folder


def generate_dense(folder, *, rows, dimension, public, hidden, seed):
    """A whole dataset in the task's layout."""
    dense.generate_corpus(folder, rows=rows, dimension=dimension, seed=seed)
    for name, queries in (("validation", public), ("hidden", hidden)):
        key = Key.public(seed).derive(name)
        dense.generate_split(folder, folder / name, queries=queries, seed=seed, key=key)
    return folder


def generate_sparse(folder, *, documents, public, hidden, seed):
    (generator := Generator(documents, seed)).write_corpus(folder)
    for name, queries in (("validation", public), ("hidden", hidden)):
        generator.write_split(folder / name, queries, Key.public(seed).derive(name))
    return folder


def write_lines(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))


def write_beir(folder, documents=40):
    """Each query is two words of its document."""
    words = [f"{a}{b}{c}" for a in "bdfgklmn" for b in "aeiou" for c in "prst"]
    texts = [
        " ".join(words[(7 * row + 3 * at * at) % len(words)] for at in range(6)) + f" w{row}"
        for row in range(documents)
    ]
    write_lines(
        folder / "corpus.jsonl",
        ({"_id": f"d{row}", "title": "", "text": text} for row, text in enumerate(texts)),
    )
    queries = [{"_id": f"q{row}", "text": " ".join(text.split()[-2:])} for row, text in enumerate(texts)]
    write_lines(folder / "queries.jsonl", queries)
    (folder / "qrels").mkdir()
    labels = "".join(f"q{row}\td{row}\t1\n" for row in range(documents))
    (folder / "qrels" / "test.tsv").write_text(f"query-id\tcorpus-id\tscore\n{labels}")
    return folder


class Grader:
    def __init__(self, folder, cache):
        self.folder, self.results, self.cache = folder, folder / "results", cache

    def submission(self, name="app", **parts):
        return write_submission(self.folder / name, **parts)

    def config(self, task, submission, options=None, /, **settings):
        base = {"submission": submission, "results": self.results, "cache": self.cache}
        config = (
            base | {name: TINY[name] | (options or {} if name == task else {}) for name in TINY} | settings
        )
        return json.loads(json.dumps(config, default=str))

    def grading(self, task, submission="tuned", options=None, **settings):
        (grading,) = gradings_for(task, Settings.load(self.config(task, submission, options, **settings)))
        return grading

    def verify(self, task, options=None, **settings):
        grading = self.grading(task, options=options, **settings)
        steps.verify_assets(grading)
        return steps.bench_for(grading)

    def grade(self, task, submission, options=None, **settings):
        """The same steps as the workflow's, without its second of start-up for each."""
        grading = self.last = self.grading(task, submission, options, **settings)
        start.require_named_things([grading])
        start.make_way([grading])
        steps.verify_assets(grading)
        steps.freeze_submission(grading)
        if grading.task.baseline:
            steps.build_baseline(grading)
        steps.build_index(grading)
        for number in range(1, len(grading.measurements) + 1):
            steps.query_rounds(grading, number if grading.task.serves else None)
        compute_metrics(grading)
        if grading.is_judged:
            steps.judge_integrity(grading)
        finalize_reward(grading)
        return self.details(grading.folder)

    def details(self, folder):
        return json.loads((self.results / folder / "details.json").read_text())

    def log(self, name):
        return (self.last.folder / "logs" / name).read_text()

    def command(self, target, submission, options=None, **settings):
        task = settings.get("task") or target.removeprefix("reward_")
        config = self.config(task, submission, options, **settings)
        words = [
            f"{key}={value if isinstance(value, str) else json.dumps(value)}" for key, value in config.items()
        ]
        return [
            sys.executable,
            "-m",
            "snakemake",
            "-s",
            str(bundle.SNAKEFILE),
            "--cores",
            "16",
            target,
            "--config",
            *words,
        ]

    def snakemake(self, target, submission, options=None, *, flags=(), env=None, **settings):
        command = [*self.command(target, submission, options, **settings), *flags]
        return subprocess.run(
            command, cwd=self.folder, capture_output=True, text=True, env=os.environ | (env or {})
        )


def searchgrade(*arguments, **options):
    program = Path(sys.executable).with_name("searchgrade")
    return subprocess.run([program, *map(str, arguments)], capture_output=True, text=True, **options)
