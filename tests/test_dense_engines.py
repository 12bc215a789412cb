"""The bundled dense submissions, run as real processes without the sandbox."""

import contextlib
import json
import os
import runpy
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from harness import generate_dense

from searchgrade.tasks.dense.data import layout

SUBMISSIONS = Path(__file__).parents[1] / "submissions/dense"
ENVIRONMENT = {
    "PATH": f"{Path(sys.executable).parent}:{os.defpath}",
    "PYTHONDONTWRITEBYTECODE": "1",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}
ENGINES = ["tuned", "faiss-stock", "exact"]


class Engine:
    """A submission that has built its index."""

    def __init__(self, name: str, data: Path, folder: Path) -> None:
        self.app, self.data, self.folder = SUBMISSIONS / name, data, folder
        self.index = folder / "the index"
        self.calls = 0
        inputs = {"vectors": "vectors.f32", "metadata": "metadata.jsonl", "config": "vector_config.json"}
        arguments = [part for flag, file in inputs.items() for part in (f"--{flag}", data / file)]
        command = [self.app / "build.sh", *arguments, "--index-dir", self.index]
        subprocess.run(command, env=ENVIRONMENT, check=True, timeout=120)

    def start(self, queries: np.ndarray, k: int = 3) -> tuple[subprocess.Popen, Path]:
        self.calls += 1
        call = self.folder / f"call {self.calls}"
        layout.write_split(call, [f'q"{row}' for row in range(len(queries))], queries, [[]] * len(queries))
        files = "--query-vectors query_vectors.f32 --query-metadata query_metadata.jsonl"
        arguments = f"{files} --query-config vector_config.json --output output --top-k {k}".split()
        command = [self.app / "run.sh", "--index-dir", self.index, *arguments]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(command, cwd=call, env=ENVIRONMENT, **pipes), call / "output"

    def finish(self, client: subprocess.Popen, output: Path) -> list[list[str]]:
        # This would also time out if a service held on to the client's pipes.
        log = client.communicate(timeout=60)[0]
        assert client.returncode == 0, log
        lines = [json.loads(line) for line in output.read_bytes().splitlines()]
        assert [line["query_id"] for line in lines] == [f'q"{row}' for row in range(len(lines))]
        for line in lines:
            scores = [result["score"] for result in line["results"]]
            assert scores == sorted(scores, reverse=True)
        return [[result["doc_id"] for result in line["results"]] for line in lines]

    def search(self, queries: np.ndarray, k: int = 3) -> list[list[str]]:
        return self.finish(*self.start(queries, k))

    def expected(self, queries: np.ndarray, k: int = 3) -> list[list[str]]:
        return [
            layout.doc_ids_at(self.data, rows) for rows in layout.exact_top(self.data, queries, k).tolist()
        ]

    def service(self) -> int | None:
        return next((int(path.read_text()) for path in self.index.rglob("*pid")), None)

    def stop(self) -> None:
        if pid := self.service():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
            with contextlib.suppress(OSError):
                while any(Path(f"/proc/{pid}/fd").iterdir()):
                    time.sleep(0.005)
            time.sleep(0.05)  # the kernel releases a process's files just after it unlists them
            next(self.index.rglob("*pid")).unlink()


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("generated")
    generate_dense(folder, rows=4000, dimension=37, public=1, hidden=50, seed=3)
    return folder


@pytest.fixture(scope="module")
def queries(generated):
    return np.fromfile(generated / "hidden/query_vectors.f32", "<f4").reshape(50, -1)


@pytest.fixture(scope="module")
def built(generated, tmp_path_factory):
    engines = {name: Engine(name, generated, tmp_path_factory.mktemp(name)) for name in ENGINES}
    yield engines
    for engine in engines.values():
        engine.stop()


@pytest.fixture
def build(tmp_path):
    with contextlib.ExitStack() as stack:

        def build_over(name: str, vectors: np.ndarray) -> Engine:
            ids = (f'{row} "\\\n\u2028é🔎' + "x" * (row % 300) for row in range(len(vectors)))
            layout.write_corpus(tmp_path / "data", ids, [vectors])
            engine = Engine(name, tmp_path / "data", tmp_path)
            stack.callback(engine.stop)
            return engine

        yield build_over


@pytest.mark.parametrize("name", ENGINES)
def test_a_batch_finds_the_exact_neighbours(built, queries, name):
    engine = built[name]
    right = sum(map(list.__eq__, engine.search(queries), engine.expected(queries), strict=True))
    assert right >= len(queries) - (name != "exact")


@pytest.mark.parametrize("name", ENGINES)
@pytest.mark.parametrize("k", [1, 100, 5000])
def test_any_number_of_results(built, queries, name, k):
    [found], [expected] = built[name].search(queries[:1], k), built[name].expected(queries[:1], k)
    assert len(set(found)) == len(found) == len(expected)
    assert len(set(found) & set(expected)) >= 0.98 * len(expected)


@pytest.mark.parametrize("name", ENGINES)
def test_one_row_with_an_awkward_id(build, name):
    engine = build(name, np.ones((1, 1)))
    assert engine.search(np.ones((1, 1))) == engine.expected(np.ones((1, 1)))


@pytest.mark.parametrize(
    ("distinct", "dimension", "scale"), [(1, 5, 0), (1, 5, 1), (4, 1, 1), (4, 20, 1e6), (700, 20, 1e-6)]
)
def test_tuned_keeps_ties_in_corpus_order(build, distinct, dimension, scale):
    random = np.random.default_rng(0)
    vectors = scale * random.standard_normal((distinct, dimension))
    engine = build("tuned", vectors[random.integers(distinct, size=3000)])
    queries = np.vstack([random.standard_normal((10, dimension)), np.zeros(dimension)])
    assert engine.search(queries) == engine.expected(queries)


@pytest.mark.parametrize("name", ["tuned", "faiss-stock"])
def test_the_service_outlives_bad_and_killed_clients(built, queries, name):
    engine = built[name]
    answer = engine.search(queries[:1])
    service = engine.service()

    client, _ = engine.start(np.ones((1, 5)))
    assert "37" in client.communicate(timeout=60)[0]
    assert client.returncode == 1

    client, output = engine.start(np.tile(queries, (20, 1)))
    while not output.exists() and client.poll() is None:
        time.sleep(0.001)
    client.kill()
    client.communicate()
    assert engine.search(queries[:1]) == answer
    assert engine.service() == service


@pytest.mark.parametrize("name", ["tuned", "faiss-stock"])
def test_a_dead_service_is_replaced(built, queries, name):
    answer = built[name].search(queries[:1])
    built[name].stop()
    assert built[name].search(queries[:1]) == answer


def test_tuned_serves_clients_that_start_together(built, queries):
    engine = built["tuned"]
    answers = engine.search(queries[:4])
    engine.stop()
    calls = [engine.start(query[None]) for query in queries[:4]]
    assert [engine.finish(*call)[0] for call in calls] == answers


@pytest.mark.parametrize("row_bytes", [4, 1536, 4096, 4100, 8192])
def test_tuned_reads_the_same_rows_past_the_page_cache(tmp_path, row_bytes):
    readers = runpy.run_path(str(SUBMISSIONS / "tuned/readers.py"))
    stored = np.random.default_rng(0).integers(256, size=(101, row_bytes), dtype=np.uint8)
    stored.tofile(path := tmp_path / "rows")
    try:
        reader = readers["DirectReader"](str(path), row_bytes, 8)
    except KeyError, OSError:
        pytest.skip("this host or file system has no direct asynchronous reads")
    for rows in ([100, 0, 57, 57, 2, 3, 99, 1], [5]):
        assert (reader.read(np.array(rows)) == stored[rows]).all()
    with pytest.raises(OSError, match="direct read"):
        reader.read(np.array([101]))


def test_tuned_reports_a_broken_index(build):
    engine = build("tuned", np.eye(3))
    (engine.index / "index.json").unlink()
    client, _ = engine.start(np.eye(3))
    assert "index.json" in client.communicate(timeout=60)[0]
    assert client.returncode == 1
