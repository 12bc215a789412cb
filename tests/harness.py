"""Grading tiny real submissions on tiny data, in this process or through Snakemake."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path

from searchgrade import bundle, quality, tables
from searchgrade.datasets.dense import generate as dense
from searchgrade.datasets.sparse.generate import Generator
from searchgrade.pipeline import start, steps
from searchgrade.pipeline.grading import gradings_for
from searchgrade.pipeline.metrics import compute_metrics
from searchgrade.pipeline.reward import finalize_reward
from searchgrade.private import Key
from searchgrade.sandbox.interpreter import describe
from searchgrade.sandbox.session import open_sandbox
from searchgrade.sandbox.spec import Policy, Spec
from searchgrade.settings import Settings
from searchgrade.tasks.record import Record

MIB = 1 << 20
PATIENCE = 300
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


def box(policy=None, **changes):
    limits = {"memory_bytes": 96 * MIB, "cpus": 1, "max_processes": 32, "log_bytes": MIB}
    return open_sandbox(
        Spec(policy or Policy(describe()), **limits | {"tmpfs_bytes": {"/task/index": 4 * MIB}} | changes)
    )


def sh(sandbox, script, timeout=PATIENCE, **options):
    return sandbox.call(["sh", "-c", script], timeout, **options)


def python(sandbox, code):
    return sandbox.call(["python", "-S", "-c", code], PATIENCE)


class Grader:
    def __init__(self, folder, cache):
        self.folder, self.results, self.cache = folder, folder / "results", cache
        self.around_step = nullcontext

    def submission(self, name="app", **parts):
        return write_submission(self.folder / name, **parts)

    def cheat(self, name, build=None):
        """A submission that runs a script of cheats/, and perhaps builds with another."""
        run, build = (
            script and f'exec python "$(dirname "$0")/{script}.py" "$@"' for script in (name, build)
        )
        app = self.submission(name, answer=run, build=build or "")
        return shutil.copytree(Path(__file__).with_name("cheats"), app, dirs_exist_ok=True)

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

    def _step(self, name, function, *arguments):
        with self.around_step(name):
            function(self.last, *arguments)

    def _build(self, task, submission, options, settings):
        grading = self.last = self.grading(task, submission, options, **settings)
        start.require_named_things([grading])
        start.make_way([grading])
        self._step("data", steps.verify_assets)
        self._step("freeze", steps.freeze_submission)
        self._step("build", steps.build_index)
        return grading

    def grade(self, task, submission, options=None, **settings):
        """The same steps as the workflow's, without its second of start-up for each."""
        grading = self._build(task, submission, options, settings)
        if grading.task.baseline:
            self._step("baseline", steps.build_baseline)
            self._step("rounds", steps.query_rounds)
        for number in range(1, len(grading.measurements) + 1) if grading.task.serves else ():
            self._step("round", steps.query_rounds, number)
        self._step("metrics", compute_metrics)
        if grading.is_judged:
            self._step("judge", steps.judge_integrity)
        self._step("reward", finalize_reward)
        return self.details(grading.folder)

    def quality(self, task, submission, options=None, **settings):
        """The first quality metric of one round, without the references, which are slow to start."""
        grading = self._build(task, submission, options, settings)
        bench, record = steps.bench_for(grading), Record(Path(tempfile.mkdtemp(dir=self.folder)))
        last = bench.queries[-1]["users_id"] if grading.task.serves else None
        grading.task.module("protocol").replay(bench, steps.candidate_of(grading), record, 1, last)
        assert not [call["message"] for call in record.calls if call.get("reason")]
        return quality.means(grading.task.measures, bench.labels, record.runs["candidate", 1])[
            grading.task.headline[0]
        ]

    def last_calls(self):
        return tables.read_rows(self.last.folder / "calls.parquet")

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
