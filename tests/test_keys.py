"""A step's key covers every file that the step read or ran, so a reward is never stale."""

import os
import shutil
import subprocess
import sys
import threading
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

import pytest
from harness import generate_dense, generate_sparse, write_beir
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from searchgrade.data.manifest import Manifest
from searchgrade.sandbox import interpreter
from searchgrade.steps import graph
from searchgrade.store import bundle
from searchgrade.store.private import private_folder
from searchgrade.tasks import task_named

ROOT = bundle.ROOT
KERNELS = ("/proc", "/sys", "/dev", "/tmp/searchgrade-", "/usr/share/zoneinfo", "/etc")
listeners = []
sys.addaudithook(lambda event, arguments: listeners and event == "open" and listeners[0](arguments[0]))


class Reads(defaultdict):
    """The files that each step opened, or whose code it ran."""

    @contextmanager
    def during(self, step):
        listeners.append(self[step].add)
        sys.setprofile(profile := lambda frame, *_: self[step].add(frame.f_code.co_filename))
        threading.setprofile(profile)
        try:
            yield
        finally:
            sys.setprofile(None)
            threading.setprofile(None)
            listeners.pop()


@contextmanager
def edited(file, place, letter):
    """The file with one byte changed, at its old size and time."""
    content, status = file.read_bytes(), file.stat()
    at = int(place * len(content.rstrip()))
    try:
        file.write_bytes(
            content[:at] + (letter if content[at : at + 1] != letter else b"#") + content[at + 1 :]
        )
        os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
        yield
    finally:
        file.write_bytes(content)


def forget_digests():
    bundle.code_digest.cache_clear()


@pytest.fixture
def venv(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    (packages,) = tmp_path.glob("venv/lib/python*/site-packages")
    (module := packages / "ranking.py").write_text("DEPTH = 3\n")
    return tmp_path / "venv/bin/python", module


def inputs(folder, task, origin, models):
    """The settings of a grading that reads a file of each kind."""
    (folder / "secret").write_text("a" * 40)
    (folder / "verdict.json").write_text('{"verdict": "pass"}')
    given = {
        "secret": folder / "secret",
        "integrity": {"verdict": folder / "verdict.json"},
        "cache": folder / "cache",
    }
    copies = {role: shutil.copytree(model, folder / role) for role, model in models.items()}
    options = {"dense": {"encoder": copies["backbone"]}, "sparse": {}, "alignment": copies}[task]
    if origin == "beir":
        (data := write_beir(folder / "data")).joinpath("qrels/test.tsv").rename(data / "qrels/qrels.test")
        return options, given | {"dataset": data}
    if origin == "layout":
        sizes = {"public": 4, "hidden": 4, "seed": 0}
        generate, shape = (
            (generate_dense, {"rows": 60, "dimension": 8})
            if task == "dense"
            else (generate_sparse, {"documents": 400})
        )
        data = generate(folder / "data", **shape, **sizes)
        return options, given | {"dataset": data, "hidden": (data / "hidden").rename(folder / "elsewhere")}
    return options, given


@pytest.mark.parametrize(
    ("task", "origin"),
    [
        ("dense", "generated"),
        ("dense", "layout"),
        ("dense", "beir"),
        ("sparse", "generated"),
        ("sparse", "layout"),
        ("sparse", "beir"),
        ("alignment", "beir"),
    ],
)
def test_editing_any_file_that_a_step_read_changes_its_key(
    grader, models, monkeypatch, request, task, origin
):
    options, given_settings = inputs(grader.folder, task, origin, models)
    app, reads = grader.submission(), Reads(set)
    run = graph.run

    def watched(job, announces):
        with reads.during(job.step.name):
            run(job, announces)

    monkeypatch.setattr(graph, "run", watched)
    assert grader.grade(task, app, options, **given_settings)["status"] == "scored"
    dataset = Manifest.load(grader.last.step("data"))
    for step in reads.keys() & {"baseline", "build", "rounds"}:  # a sandbox reads what is mounted
        reads[step].update(dataset.sha256)

    # The project's own files are edited in a copy. What the grading made itself is checked in a test below.
    for name in ("src", "config", "workflow", "submissions"):
        shutil.copytree(
            ROOT / name,
            grader.folder / "project" / name,
            symlinks=True,
            ignore=shutil.ignore_patterns("__pycache__"),
        )
    shutil.copy(ROOT / "assets.lock", project := grader.folder / "project")
    for name in ("ROOT", "PACKAGE", "SUBMISSIONS"):
        monkeypatch.setattr(
            bundle, name, project / getattr(bundle, name).relative_to(ROOT) if name != "ROOT" else project
        )
    for name in ("package", "submissions"):
        monkeypatch.setitem(
            vars(task_named(task)), name, project / getattr(task_named(task), name).relative_to(ROOT)
        )
    request.addfinalizer(forget_digests)
    made = (grader.results, grader.folder / "cache", private_folder())
    elsewhere = (*made, ROOT / "tests", *KERNELS, sys.prefix, sys.base_prefix)
    steps_of = defaultdict(set)
    for step, paths in reads.items():
        for path in {Path(os.fsdecode(path)) for path in paths if not isinstance(path, int)}:
            if (
                path.is_file()
                and "__pycache__" not in path.parts
                and not str(path).startswith(tuple(map(str, elsewhere)))
            ):
                assert path.is_relative_to(ROOT) or path.is_relative_to(grader.folder), f"{step} read {path}"
                steps_of[project / path.relative_to(ROOT) if path.is_relative_to(ROOT) else path].add(step)
    assert {"data", "freeze", "build", "metrics", "judge", "score"} < set().union(*steps_of.values())
    assert (
        "freeze" in steps_of[app / "edit.py"]
        and "score" in steps_of[bundle.PACKAGE / "tasks" / task / "score.py"]
    )

    def keys():
        forget_digests()
        return grader.grading(task, app, options, **given_settings).keys

    before = keys()

    @settings(max_examples=2, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
    @given(st.floats(0, 0.99), st.sampled_from([b"x", b"7"]))
    def check(place, letter):
        for file, steps in steps_of.items():
            with edited(file, place, letter):
                after = keys()
            assert not {step for step in {*steps, "score"} if after[step] == before[step]}, file

    check()
    assert keys() == before


def test_an_installed_package_that_is_edited_in_place_is_graded_again(grader, venv):
    python, module = venv
    app = grader.submission(
        edit="import ranking; del results[ranking.DEPTH :]", answer='exec python /app/answer.py "$@"'
    )
    assert grader.grade("dense", app, python=python)["reward"] == 1
    with edited(module, 0.9, b"2"):
        assert grader.grade("dense", app, python=python)["reward"] == 0


def test_the_graders_own_packages_are_in_every_key(grader, venv, monkeypatch):
    python, module = venv
    monkeypatch.setattr(interpreter, "OWN_PYTHON", str(python))
    before = grader.grading("sparse", python=sys.executable).keys
    with edited(module, 0.9, b"2"):
        after = grader.grading("sparse", python=sys.executable).keys
    assert {step for step in before if before[step] == after[step]} == set()


@pytest.mark.parametrize("name", ["vectors.f32", "queries.parquet"])
def test_data_that_was_changed_where_the_grader_keeps_it_is_made_again(grader, name):
    settings = {"cache": grader.folder / "cache"}
    first = grader.grade("dense", app := grader.submission(), **settings)
    (file,) = (
        Path(path) for path in Manifest.load(grader.last.step("data")).sha256 if Path(path).name == name
    )
    content = file.read_bytes()
    file.write_bytes(content[::-1])
    assert not grader.grading("dense", app, **settings).jobs["data"].is_done()
    assert (
        grader.grade("dense", app, **settings)["digests"] == first["digests"] and file.read_bytes() == content
    )
