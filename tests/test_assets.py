"""The official data's path, against a hub on loopback, and the memory of digests."""

import hashlib
import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from harness import Grader
from servers import serving

from searchgrade.data import download
from searchgrade.data.lock_file import Source
from searchgrade.data.models import LocalModel
from searchgrade.errors import GradingError
from searchgrade.steps.fetch import fetch
from searchgrade.store import bundle, digests


@pytest.fixture
def hub(grader, tmp_path, monkeypatch):
    """Serves a tiny dense dataset. `cut` ends each response early, and `ranges` says whether it can resume."""
    options = {"documents": 2000, "dimension": 32}
    files = {
        name: Path(path).read_bytes() for name, path in grader.verify("dense", options).dataset.files.items()
    }
    pins = "".join(
        f'"{name}" = [{len(body)}, "{hashlib.sha256(body).hexdigest()}"]\n' for name, body in files.items()
    )
    source = 'type = "dataset"\nrepo = "a/b"\nrevision = "1234"\ntask = "dense"\nfolder = "tasks/x"'
    (lock := tmp_path / "assets.lock").write_text(
        f"format_version = 1\n[[source]]\n{source}\n[source.files]\n{pins}"
    )
    own = Grader(tmp_path, tmp_path / "cache")
    hub = SimpleNamespace(
        files=files,
        starts=[],
        faults=[],
        pauses=[],
        cut=None,
        ranges=True,
        grader=own,
        folder=own.cache / "official" / "dense",
    )
    hub.settings = {"dataset": "official", "assets_lock": lock}
    hub.verify = lambda: own.verify("dense", **hub.settings).dataset

    def answer(request):
        name = request.path.removeprefix("/datasets/a/b/resolve/1234/tasks/x/")
        if name not in files:
            return 404, b"", 0
        if hub.faults:
            return hub.faults.pop(), b"", 0
        start = int(request.headers["Range"][6:-1]) if hub.ranges else 0
        hub.starts.append((name, start))
        return 206 if hub.ranges else 200, files[name][start:][: hub.cut], len(files[name]) - start

    monkeypatch.setattr(download, "time", SimpleNamespace(sleep=hub.pauses.append))
    with serving(answer) as hub.address:
        monkeypatch.setattr(
            "huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE",
            hub.address + "/{repo_id}/resolve/{revision}/{filename}",
        )
        yield hub


def test_official_data_is_downloaded_graded_as_public_and_checked_again(hub):
    app, env = hub.grader.submission(), {"HF_ENDPOINT": hub.address}
    run = hub.grader.snakemake("reward_dense", app, env=env, **hub.settings)
    assert "public score, reward 1.0000" in run.stdout, run.stderr
    reward = hub.grader.results / "dense/official/app/reward.json"
    assert reward.exists()

    vectors = hub.folder / "vectors.f32"
    status = vectors.stat()
    vectors.write_bytes(b"\1" + vectors.read_bytes()[1:])
    os.utime(vectors, ns=(status.st_atime_ns, status.st_mtime_ns))
    run = hub.grader.snakemake("reward_dense", app, env=env, **hub.settings)
    assert run.returncode and "vectors.f32 has the SHA-256" in run.stderr.splitlines()[-1]
    assert not reward.exists()


def test_files_on_disk_are_used(hub):
    for name, body in hub.files.items():
        (hub.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (hub.folder / name).write_bytes(body)
    assert hub.verify().origin == "official" and not hub.starts


def test_an_interrupted_download_resumes(hub):
    hub.cut = 140_000
    hub.verify()
    assert [start for name, start in hub.starts if name == "vectors.f32"] == [0, 131_072]


def test_a_download_outlasts_a_hubs_passing_faults_and_progress_renews_its_attempts(hub, monkeypatch):
    monkeypatch.setattr(download, "PAUSES_SECONDS", (1, 2))
    hub.faults, hub.cut = [429, 503], 70_000
    assert hub.verify().origin == "official"
    assert hub.pauses[:5] == [1, 2, 1, 1, 1]


def test_after_fetch_nothing_needs_the_network_and_offline_mode_is_kept(hub):
    settings, offline = hub.settings | {"task": "dense"}, {"HF_ENDPOINT": hub.address, "HF_HUB_OFFLINE": "1"}
    run = hub.grader.snakemake("fetch", "tuned", env=offline, **settings)
    assert run.returncode and "HF_HUB_OFFLINE is set" in run.stderr and not hub.starts
    run = hub.grader.snakemake("fetch", "tuned", env={"HF_ENDPOINT": hub.address}, **settings)
    assert not run.returncode and f"{len(hub.files)} files" in run.stderr
    hub.files.clear()
    assert hub.verify().origin == "official"


def test_fetch_needs_no_gpu(grader, models, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr("searchgrade.steps.fetch.tell", (told := []).append)
    fetch(grader.grading("alignment", options=models | {"gpu": {"count": 1}}).spec)
    assert "are in place" in told[0]


@pytest.mark.parametrize("ranges", [True, False])
def test_an_earlier_runs_part_is_continued_or_replaced(hub, ranges):
    hub.ranges = ranges
    hub.folder.mkdir(parents=True)
    (hub.folder / "vectors.f32.partial").write_bytes(hub.files["vectors.f32"][:1000])
    hub.verify()
    assert ("vectors.f32", 1000 * ranges) in hub.starts
    assert (hub.folder / "vectors.f32").read_bytes() == hub.files["vectors.f32"]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (
            lambda hub: hub.files.update({"vectors.f32": hub.files["vectors.f32"][::-1]}),
            "SHA-256 .* discarded",
        ),
        (lambda hub: hub.files.update({"vectors.f32": hub.files["vectors.f32"][:-1]}), "255,999 bytes"),
        (lambda hub: hub.files.pop("vectors.f32"), "404"),
        (lambda hub: setattr(hub, "cut", 10), "to resume"),
    ],
)
def test_a_bad_download_is_named_and_never_used(hub, spoil, message):
    spoil(hub)
    with pytest.raises(GradingError, match=message):
        hub.verify()
    assert not (hub.folder / "vectors.f32").exists()


def test_a_pinned_model_downloads_from_hugging_face(grader, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_, **__: None)
    model = LocalModel(Grader(tmp_path, tmp_path / "cache").grading("dense").spec.request, "encoder")
    try:
        weights = model.files["model.safetensors"]
    except GradingError as error:
        if "could not be downloaded" not in str(error):
            raise
        pytest.skip("Hugging Face cannot be reached")
    assert weights.is_relative_to(tmp_path)
    cat, kitten, tax = next(model.encode(["a cat", "a kitten", "tax law"], 3, queries=True))
    assert cat @ kitten > 0.6 > cat @ tax
    shutil.rmtree(tmp_path / "cache")


def test_the_lock_pins_each_task_and_both_pairs_of_models():
    sources = Source.read_all(bundle.ROOT / "assets.lock")
    assert [source.task for source in sources if source.task] == ["dense", "sparse", "alignment"]
    assert sources[0].files["vectors.f32"][0] == 1_500_000 * 1024 * 4
    assert sum(source.type == "model" for source in sources) == 4


def test_a_large_file_is_hashed_again_only_when_it_changes(tmp_path, monkeypatch):
    reads, sha256 = [], digests._sha256
    monkeypatch.setattr(digests, "_sha256", lambda *arguments: reads.append(1) or sha256(*arguments))
    for content in (b"a" * (2 << 20), b"b" * (2 << 20)):
        (path := tmp_path / "large").write_bytes(content)
        os.utime(path, (0, 0))
        assert {digests.file_digest(path) for _ in range(3)} == {hashlib.sha256(content).hexdigest()}
    assert len(reads) == 2


def test_damaged_generated_data_is_generated_again(grader):
    dataset = grader.verify("dense", seed=9).dataset
    Path(dataset.files["vectors.f32"]).write_bytes(bytes(60 * 8 * 4))
    assert grader.verify("dense", seed=9).dataset.changed_file() is None
    assert (
        grader.verify("dense", seed=9).dataset.digest
        == dataset.digest
        != grader.verify("dense").dataset.digest
    )
