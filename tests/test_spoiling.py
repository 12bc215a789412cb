"""Spoiling never pays: no round is worth failing, no time is off the clock, and no memory outside the limit."""

import dataclasses
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow
import pytest
from harness import MIB, box, generate_dense, python, sh

from searchgrade.errors import GradingError
from searchgrade.harness import retiming
from searchgrade.harness.service import ServiceProtocol
from searchgrade.sandbox import pagecache
from searchgrade.sandbox.spec import Ending
from searchgrade.store import trees

LARGE = {"rows": 4000, "dimension": 1024, "public": 1, "hidden": 1, "seed": 0}


@pytest.fixture
def on_disk(tmp_path):
    if pagecache.memory_file_system(tmp_path):
        pytest.skip("the temporary folder is in memory")


@pytest.fixture
def in_memory():
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        yield Path(folder)


@pytest.mark.parametrize(("failing", "reward"), [({1, 2, 4, 5}, 0), ({1, 2, 3}, 0), ({1, 5}, 1)])
def test_dense_earns_the_median_of_its_rounds_rewards(grader, monkeypatch, failing, reward):
    """A submission cannot tell the rounds apart, so the test gives it another script in some."""
    broken, open_sandbox = grader.submission("broken", run="exit 1"), ServiceProtocol.open_sandbox

    def with_failures(protocol, prepared, contestant, log, building):
        if not building and int(log.folder.name[-1]) in failing:
            contestant = dataclasses.replace(contestant, app=broken)
        return open_sandbox(protocol, prepared, contestant, log, building=building)

    monkeypatch.setattr(ServiceProtocol, "open_sandbox", with_failures)
    assert grader.grade("dense", grader.submission(), {"rounds": 5})["reward"] == reward


def test_nothing_that_a_call_is_given_shows_its_round_or_number(grader):
    grader.grade("dense", grader.submission(run='echo "$@"; env'), {"rounds": 2})
    logs = [grader.log(f"round-{number}-query-{query}.stdout") for number in (1, 2) for query in (1, 2, 3)]
    inboxes = [log.split()[3].split("/")[3] for log in logs]
    assert len({log.replace(inbox, "") for log, inbox in zip(logs, inboxes, strict=True)}) == 1
    assert len(set(inboxes)) == 6 and all(len(bytes.fromhex(inbox)) == 8 for inbox in inboxes)


def test_a_mess_is_cleared_on_the_next_clock_by_nothing_that_runs_in_the_sandbox(grader, monkeypatch):
    clear = trees.clear
    monkeypatch.setattr(trees, "clear", lambda *arguments: time.sleep(0.3) or clear(*arguments))
    grader.grade("dense", grader.submission(run="echo $$; : > /task/output/mess", answer=""))
    first, *later = (int(grader.log(f"round-1-query-{number}.stdout")) for number in (1, 2, 3))
    assert later == [first + 1, first + 2]
    assert all(call["seconds"] >= 0.3 for call in grader.last_calls()[1:])


def test_work_between_two_calls_is_charged_to_the_second():
    work = (
        "import os, time\nprint(flush=True)\nwhile not os.path.exists('/task/index/go'): time.sleep(0.01)\n"
        "start = time.process_time()\nwhile time.process_time() < start + 0.5: pass\nos.remove('/task/index/go')"
    )
    with box() as sandbox:
        sh(sandbox, f'{{ setsid python -S -c "{work}" & }} | head -n 1')
        os.close(os.open(go := sandbox.folder("/task/index") / "go", os.O_CREAT))
        while go.exists():
            time.sleep(0.01)
        assert sh(sandbox, "true", timeout=0.2).ending is Ending.TIMEOUT
        assert sh(sandbox, "true").seconds > 0.25


def test_files_in_its_own_folder_are_charged_to_a_submission(grader, on_disk):
    (app := grader.submission(run="cat /app/vectors > /dev/null")).joinpath("vectors").write_bytes(
        b"\1" * 80 * MIB
    )
    limit = {"memory_bytes": 64 * MIB, "queries": 1}
    assert grader.grade("dense", app, limit)["metrics"]["peak_memory_bytes"] > 60 * MIB
    (app / "edit.py").write_text("# a new copy, which the grader has just written")
    assert (
        grader.grade("dense", app, limit | {"page_cache": "keep"})["metrics"]["peak_memory_bytes"] < 40 * MIB
    )


def test_own_files_that_cannot_leave_memory_come_off_the_limit(grader, in_memory):
    (app := grader.submission()).joinpath("vectors").write_bytes(b"\1" * 40 * MIB)
    details = grader.grade("dense", app, {"memory_bytes": 100 * MIB}, results=in_memory)
    assert details["reward"] == 1 and 59 * MIB < details["limits"]["run"]["memory_bytes"] < 60 * MIB
    assert (
        grader.grade("dense", app, {"memory_bytes": 48 * MIB}, results=in_memory)["reason"] == "out_of_memory"
    )


def test_a_corpus_on_a_tmpfs_is_no_measurement(grader, in_memory):
    with pytest.raises(GradingError, match=r"is on a tmpfs.* another file system"):
        grader.grade("dense", grader.submission(), dataset=generate_dense(in_memory, **LARGE))


def test_a_corpus_on_a_file_system_with_a_cache_of_its_own_is_no_measurement(grader, monkeypatch):
    """No ZFS is at hand, so the temporary folder's file system takes its name."""
    magic = int(subprocess.check_output(["stat", "-f", "-c", "%t", grader.folder]), 16)
    monkeypatch.setitem(pagecache._IN_MEMORY, magic, pagecache._IN_MEMORY[0x2FC12FC1])
    with pytest.raises(GradingError, match="is on ZFS"):
        grader.grade("dense", grader.submission(), dataset=generate_dense(grader.folder / "data", **LARGE))


@pytest.mark.alone
def test_a_corpus_that_another_process_maps_is_no_measurement_until_it_lets_go(grader, on_disk, monkeypatch):
    monkeypatch.setattr(retiming, "PAUSES_SECONDS", (0,))
    folder, options = generate_dense(grader.folder / "data", **LARGE), {"disturbance": "retime"}
    mapped = np.memmap(folder / "vectors.f32", mode="r")
    assert mapped.any() and mapped.sum()
    with pytest.raises(GradingError, match="End the program that maps"):
        grader.grade("dense", grader.submission(), options, dataset=folder)
    del mapped
    assert grader.grade("dense", grader.submission(), options, dataset=folder)["reward"] == 1


def test_socket_buffers_hold_no_more_than_the_limit():
    fill = """
import socket
server, held, total = socket.create_server(("127.0.0.1", 0)), [], 0
for _ in range(200):
    held += [sender := socket.create_connection(server.getsockname()), server.accept()]
    sender.setblocking(False)
    try:
        while True: total += sender.send(bytes(65536))
    except OSError: print(total, flush=True)
"""
    with box() as sandbox:
        assert int(python(sandbox, fill).stdout.split()[-1]) < 96 * MIB


@pytest.mark.alone
@pytest.mark.parametrize("task", ["dense", "sparse"])
def test_a_round_can_leave_no_note_for_the_next_in_the_page_cache(grader, task):
    """Which pages of a shared file are cached is a message, and could hold the answers of a slow first round."""
    header, other = (Path(pyarrow.get_include(), "arrow", name) for name in ("type.h", "scalar.h"))
    grader.grading(task)  # which reads all packages, once
    pagecache.drop(header)
    other.read_bytes()
    if pagecache.cached_bytes(header) != 0 or not header.is_relative_to(sys.prefix):
        pytest.skip("the packages cannot leave the page cache here")
    note = f"open('{header}').read(); import os; os.posix_fadvise(os.open('{other}', 0), 0, 0, os.POSIX_FADV_DONTNEED)"
    app = grader.submission(edit=note)
    assert grader.grade(task, app)["status"] == "scored"
    assert pagecache.cached_bytes(header) == 0 < pagecache.cached_bytes(other)
    grader.grade(task, app, {"loaded_pages": "keep"})
    assert pagecache.cached_bytes(header) > 0
