"""`searchgrade clean`, and the message for an extra that is not installed."""

import re
import shutil
from importlib import metadata

import pytest
from harness import another_user, searchgrade, write_beir

from searchgrade import extras
from searchgrade.commands import run
from searchgrade.errors import GradingError
from searchgrade.store.private import private_folder


def test_clean_shows_what_is_unused_and_removes_only_the_kinds_that_are_named(grader, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", another_user(grader.folder / "state"))
    cache, big = grader.folder / "cache", "head -c 3145728 /dev/urandom > $DIR/index"
    (download := cache / "official/sparse/corpus.jsonl").parent.mkdir(parents=True)
    download.touch()
    shutil.rmtree(
        grader.folder
        / grader.results
        / "sparse/demo"
        / grader.grade("sparse", grader.submission("gone", build=big), cache=cache)["submission"]
    )
    grader.grade("sparse", app := grader.submission(), cache=cache)
    current = grader.grade("sparse", app, cache=cache, seed=1)

    def clean(*kinds):
        text = searchgrade("clean", *kinds, "--cache", cache, cwd=grader.folder).stdout
        return {
            kind: (float(size), int(count))
            for kind, size, count in re.findall(r"(\w+) +([\d.]+) MiB in +(\d+)", text)
        }

    shown = clean()
    assert [count for _, count in shown.values()] == [1, 1, 5] and 3 <= shown["indexes"][0] < 3.5
    assert clean("indexes") == shown and clean() == shown | {"indexes": (0, 0)}
    clean("history", "data")
    assert set(clean().values()) == {(0, 0)} and download.exists() and (private_folder() / "secret").exists()
    assert grader.grade("sparse", app, cache=cache, seed=1) == current
    assert searchgrade("replay", grader.last.folder, "round-1-candidate").returncode == 0
    assert "no kind 'all'" in searchgrade("clean", "all", cwd=grader.folder).stderr


@pytest.fixture
def light_install(monkeypatch):
    found, absent = metadata.distributions, ("torch", "onnx", "snakemake-executor-plugin-slurm")
    monkeypatch.setattr(
        extras.metadata, "distributions", lambda name=None: () if name in absent else found(name=name)
    )


def test_a_missing_extra_is_named_with_its_command_before_anything_starts(grader, light_install):
    beir = write_beir(grader.folder / "data")
    with pytest.raises(
        GradingError, match=r"extra `alignment`.*\n.* -m pip install 'onnx[<>].* 'torch[<>][^ ]*$"
    ):
        grader.grade("alignment", "tuned")
    with pytest.raises(GradingError, match=r"extra `encoders`.*\n.* -m pip install 'torch[<>][^ ]*$"):
        grader.grade("dense", "tuned", dataset=beir)
    with pytest.raises(GradingError, match="pip install 'snakemake-executor-plugin-slurm"):
        run.main(["reward_dense", "--workflow-profile=workflow/profiles/slurm"])
    assert not grader.results.exists()
    assert grader.grade("sparse", grader.submission(), dataset=beir)["status"] == "scored"
