"""Grading tiny real submissions on tiny data, through `searchgrade.grade` or Snakemake."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

import searchgrade as package
from searchgrade.formats import tables
from searchgrade.harness import quality
from searchgrade.harness.call_log import CallLog
from searchgrade.runner import workers
from searchgrade.sandbox.interpreter import describe
from searchgrade.sandbox.session import open_sandbox
from searchgrade.sandbox.spec import Policy, Spec
from searchgrade.steps import build, graph
from searchgrade.steps.refusals import require_named_things
from searchgrade.steps.spec import gradings_for
from searchgrade.store import bundle
from searchgrade.store.private import Key
from searchgrade.tasks.dense.data import generate as dense
from searchgrade.tasks.sparse.data.generate import Generator, Shape

MIB = 1 << 20
PATIENCE = 300
OWN_STATE = Path(os.environ.get("XDG_STATE_HOME", ""))
SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"
# The times are generous so that a busy host changes no test's outcome.
TINY = {
    "dense": {
        **{"documents": 60, "dimension": 8, "queries": 3, "public_queries": 2, "rounds": 1, "build_cpus": 1},
        **{"timeout_seconds": 20, "full_credit_p95_seconds": 20},
    },
    "sparse": {
        "zero_credit_speedup": 0,
        "documents": 400,
        "queries": 12,
        "public_queries": 6,
        "rounds": 1,
        "memory_bytes": 1 << 30,
    },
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
    (generator := Generator(documents, seed, Shape())).write_corpus(folder)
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


def another_user(folder):
    """A value for XDG_STATE_HOME with no secret and no data, but with our digests, which take long."""
    if not (digests := folder / "searchgrade/digests").exists():
        digests.parent.mkdir(0o700, parents=True)
        digests.symlink_to(OWN_STATE / "searchgrade/digests")
    return str(folder)


def write_program(path, text):
    """A stand-in for a program of the host."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text if text.startswith("#!") else f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def compile_library(path, code, *flags):
    path.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-o", path, "-x", "c", "-", *flags], input=code.encode(), check=True
    )
    return path


def box(policy=None, **changes):
    limits = {"memory_bytes": 96 * MIB, "cpus": 1, "max_processes": 32, "log_bytes": MIB}
    return open_sandbox(
        Spec(policy or Policy(describe()), **limits | {"tmpfs_bytes": {"/task/index": 4 * MIB}} | changes)
    )


def sh(sandbox, script, timeout=PATIENCE, **options):
    return sandbox.call(["sh", "-c", script], timeout, **options)


def python(sandbox, code):
    return sandbox.call(["python", "-S", "-c", code], PATIENCE)


class Planned:
    """A grading's jobs, before or after they have run."""

    def __init__(self, spec):
        self.spec, self.jobs = spec, {job.step.name: job for job in graph.jobs_of(spec)}
        self.folder, self.keys = spec.place.folder, self.jobs["data"].keys

    def step(self, name):
        return self.jobs[name].folder

    def run(self, *names):
        require_named_things([self.spec])
        for name in names:
            if not self.jobs[name].is_done():
                graph.run(self.jobs[name], announces=False)
        return self.jobs["build"].prepared


def in_this_process(function, *arguments):
    """In place of a worker, so that a test can patch the grader, and torch is imported only once."""
    return workers.function_named(function)(*arguments)


class Grader:
    def __init__(self, folder, cache):
        self.folder, self.results, self.cache = folder, folder / "results", cache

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
        (spec,) = gradings_for(task, self.config(task, submission, options, **settings))
        return Planned(spec)

    def verify(self, task, options=None, **settings):
        return self.grading(task, options=options, **settings).run("data")

    def call_grade(self, task, submission, options=None, **settings):
        """`searchgrade.grade` as users call it, with a real worker."""
        return package.grade(task, **self.config(task, submission, options, **settings))

    def grade(self, task, submission, options=None, **settings):
        """The details of a grading that takes its folder's name, as the workflow's does."""
        self.last = self.grading(task, submission, options, **settings)
        with mock.patch.object(workers, "call", in_this_process):
            return self.call_grade(task, submission, options, name=self.last.folder.name, **settings).details

    def quality(self, task, submission, options=None, **settings):
        """The first quality metric of one round, without the references, which are slow to start."""
        self.last = self.grading(task, submission, options, **settings)
        prepared, job = self.last.run("data", "freeze", "build"), self.last.jobs["build"]
        log = CallLog.begin(Path(tempfile.mkdtemp(dir=self.folder)))
        prepared.task.protocol.replay(prepared, build.candidate_of(job, job.folder), log, 1, None)
        assert not [call["message"] for call in log.calls if call["reason"]]
        means = quality.means(
            prepared.task.measures, prepared.answer_key.labels, log.rankings["candidate", 1].ranked_ids
        )
        return means[prepared.task.headline[0]]

    def last_calls(self):
        return tables.read_rows(self.last.folder / "calls.parquet")

    def details(self, folder):
        return json.loads((self.results / folder / "details.json").read_text())

    def log(self, name):
        return (self.last.folder / "logs" / name).read_text()

    def config_words(self, task, submission, options=None, /, **settings):
        config = self.config(task, submission, options, **settings)
        return [
            "--config",
            *(
                f"{key}={value if isinstance(value, str) else json.dumps(value)}"
                for key, value in config.items()
            ),
        ]

    def command(self, target, submission, options=None, **settings):
        task = settings.get("task") or target.removeprefix("reward_")
        words = self.config_words(task, submission, options, **settings)
        return [
            sys.executable,
            "-m",
            "snakemake",
            "-s",
            str(bundle.SNAKEFILE),
            "--cores",
            "16",
            target,
            *words,
        ]

    def snakemake(self, target, submission, options=None, *, flags=(), env=None, **settings):
        command = [*self.command(target, submission, options, **settings), *flags]
        return subprocess.run(
            command, cwd=self.folder, capture_output=True, text=True, env=os.environ | (env or {})
        )


def rules_run(folder):
    """The rules that the last run of Snakemake in this folder started, by its log."""
    text = max((folder / ".snakemake/log").iterdir()).read_text()
    return {name for name in re.findall(r"rule (\w+):", text) if not name.startswith("reward_")}


def searchgrade(*arguments, **options):
    program = Path(sys.executable).with_name("searchgrade")
    return subprocess.run([program, *map(str, arguments)], capture_output=True, text=True, **options)
