"""The secret behind hidden splits: who gets which split, and where nothing of it may appear."""

import stat
from pathlib import Path

import pytest
from harness import another_user

from searchgrade.errors import GradingError
from searchgrade.store.private import SECRET_VARIABLE, private_folder, read_secret

SECRET = "5ec2e7" * 8


def hidden_ids(prepared):
    return {query["query_id"] for query in prepared.answer_key.queries}


@pytest.fixture
def new_user(grader, monkeypatch):
    return lambda name: monkeypatch.setenv("XDG_STATE_HOME", another_user(grader.folder / name))


@pytest.mark.parametrize("task", ["dense", "sparse"])
def test_users_share_the_public_data_and_only_with_one_secret_the_hidden(grader, task, new_user, monkeypatch):
    (shared := grader.folder / "team").write_text(SECRET)
    new_user("ann")
    first, with_setting = grader.verify(task), grader.verify(task, secret=shared)
    assert grader.verify(task).dataset.digest == first.dataset.digest
    new_user("bob")
    second = grader.verify(task)
    monkeypatch.setenv(SECRET_VARIABLE, str(shared))
    assert grader.verify(task).dataset.digest == with_setting.dataset.digest
    assert not hidden_ids(first) & hidden_ids(second)
    assert not {query["content"] for query in first.answer_key.queries} & {
        query["content"] for query in second.answer_key.queries
    }
    for name, path in first.dataset.files.items():
        assert Path(path).read_bytes() == Path(second.dataset.files[name]).read_bytes()


def test_the_secret_and_the_hidden_split_stay_in_the_users_own_folder(grader, new_user):
    new_user("state")
    cache = grader.folder / "cache"
    run = grader.snakemake("reward_dense", grader.submission(), cache=cache, flags=["--printshellcmds"])
    assert run.returncode == 0, run.stderr
    secret = (private_folder() / "secret").read_text().strip()
    assert len(bytes.fromhex(secret)) >= 16
    for path in (private_folder(), private_folder() / "secret"):
        assert not stat.S_IMODE(path.stat().st_mode) & 0o077

    def content(*folders):
        return b"".join(file.read_bytes() for one in folders for file in one.rglob("*") if file.is_file())

    assert secret.encode() not in content(cache, grader.results, grader.folder / ".snakemake")
    assert secret not in run.stdout + run.stderr
    assert grader.details("dense/demo/app")["digests"]["secret"] == read_secret(None).digest
    for query in grader.verify("dense", cache=cache).answer_key.queries:
        assert query["content"] not in content(cache, grader.results)
        assert query["query_id"].encode() not in content(cache)
        assert query["content"] in content(private_folder())


@pytest.mark.parametrize("saved", [f"{SECRET}\n", f"{SECRET}\r\n", f"\ufeff{SECRET}", f" {SECRET}\n\n"])
def test_an_editor_does_not_change_the_secret(tmp_path, saved):
    (tmp_path / "plain").write_text(SECRET)
    (tmp_path / "saved").write_text(saved, newline="")
    assert read_secret(tmp_path / "saved") == read_secret(tmp_path / "plain")


def test_a_short_secret_is_refused_and_one_given_in_place_of_its_file_is_not_repeated(tmp_path):
    (tmp_path / "short").write_text("12345")
    with pytest.raises(GradingError, match="32 to 4096 characters"):
        read_secret(tmp_path / "short")
    with pytest.raises(GradingError, match="must name a file") as caught:
        read_secret(tmp_path / SECRET)
    assert SECRET not in str(caught.value)


@pytest.mark.parametrize("folder", ["results", "cache"])
def test_a_secret_in_a_folder_that_is_handed_on_is_refused(grader, folder):
    (secret := grader.folder / "shared" / "secret").parent.mkdir()
    secret.write_text(SECRET)
    with pytest.raises(GradingError, match=f"lies inside `{folder}`"):
        grader.verify("dense", secret=secret, **{folder: secret.parent})
