"""What a submission that was written for the Search-SWE benchmark, and that benchmark's files, expect."""

import resource
import shutil
from pathlib import Path

import numpy as np
import pytest
from harness import box, generate_dense, generate_sparse, python, sh, write_lines

from searchgrade.sandbox import host
from searchgrade.tasks.sparse import TASK as SPARSE


def _alignment(folder):
    write_lines(folder / "corpus.jsonl", ({"_id": f"d{row}", "text": f"text {row}"} for row in range(9)))
    np.save(folder / "doc.npy", np.eye(9, dtype="f4"))
    for name, rows in (("validation", range(2)), ("hidden", range(2, 6))):
        write_lines(
            folder / name / "queries.jsonl", ({"_id": f"q{row}", "text": f"ask {row}"} for row in rows)
        )
        truth = ({"query_id": f"q{row}", "relevant_doc_ids": [f"d{row}"]} for row in rows)
        write_lines(folder / name / "ground_truth.jsonl", truth)
    return folder


@pytest.mark.parametrize("task", ["dense", "sparse", "alignment"])
def test_a_folder_with_the_names_that_the_benchmarks_graders_read_is_a_hidden_split(grader, models, task):
    folder, sizes = grader.folder / "data", {"public": 2, "hidden": 4, "seed": 0}
    options = models | {"max_seconds": 9} if task == "alignment" else {}
    if task == "dense":
        generate_dense(folder, rows=60, dimension=8, **sizes)
        (folder / "hidden/queries.jsonl").unlink(missing_ok=True)
    elif task == "sparse":
        generate_sparse(folder, documents=400, **sizes)
        (folder / "hidden/queries.jsonl").rename(folder / "hidden/hidden_queries.jsonl")
        for name in (
            "categories.json",
            "reference_metadata.json",
            "corpus_ids.txt",
            "reference_top100.jsonl",
        ):
            (folder / "hidden" / name).write_text("never read")
    else:
        _alignment(folder)
    hidden = shutil.move(folder / "hidden", grader.folder / "tests/data")
    dataset = grader.verify(task, options, dataset=folder, hidden=hidden).dataset
    assert (dataset.split, dataset.queries) == ("hidden", 4)


def test_a_service_can_bind_localhost_and_has_a_user_and_many_files():
    code = """
import os, resource, socket
server = socket.create_server(("localhost", 0))
socket.create_connection((socket.gethostname(), server.getsockname()[1]))
print(os.environ["USER"], os.environ["LOGNAME"], resource.getrlimit(resource.RLIMIT_NOFILE)[0])"""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, hard))
    try:
        with box() as sandbox:
            assert python(sandbox, code).stdout.decode().split() == [
                "nobody",
                "nobody",
                str(min(hard, 1 << 20)),
            ]
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


@pytest.mark.skipif(not Path("/usr/bin/javac").exists(), reason="needs the system's JDK")
def test_java_can_load_its_security_settings():
    program = "class A { public static void main(String[] a) { System.out.print(java.util.UUID.randomUUID().version()); } }"
    with box(memory_bytes=512 << 20, max_processes=128) as sandbox:
        assert sh(sandbox, f"echo '{program}' >/task/index/A.java; java /task/index/A.java").stdout == b"4"


def test_on_official_data_a_starter_that_misses_a_gate_ends_no_run(grader):
    assert SPARSE.options({}).starter_must_pass and not SPARSE.options({}, "official").starter_must_pass
    options = {"min_ndcg_at_10": 0.999, "starter_must_pass": False}
    details = grader.grade("sparse", grader.submission(), options)
    assert details["reward"] is not None and "starter itself misses" in str(details)


@pytest.mark.parametrize(
    ("files", "cpus"),
    [
        ({}, [6, 7]),
        ({"cpu_atom/cpus": "4-6,7\n"}, [2, 3]),
        (
            {f"system/cpu/cpu{cpu}/cpu_capacity": "1024" if cpu in (0, 5) else "400" for cpu in range(8)},
            [0, 5],
        ),
    ],
)
def test_no_efficiency_core_is_timed(tmp_path, monkeypatch, files, cpus):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(host, "_DEVICES", tmp_path)
    monkeypatch.setattr(host, "_speed_rank", host._speed_rank.__wrapped__)
    monkeypatch.setattr(host, "usable_cpus", lambda: list(range(8)))
    assert host.sandbox_cpus(2) == cpus
