"""Killing the workflow at random points. CRASHES=60 runs the long form."""

import os
import random
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from harness import Grader

from searchgrade.results import published
from searchgrade.sandbox import hierarchy
from searchgrade.sandbox.temporary_folders import PREFIX, scratch_parents
from searchgrade.store.locks import is_locked, locked

CRASHES = int(os.environ.get("CRASHES", 4))
MARK = "987654"
WAYS = [
    (os.killpg, signal.SIGKILL),
    (os.kill, signal.SIGKILL),
    (os.killpg, signal.SIGINT),
    (os.killpg, signal.SIGTERM),
]


def abandoned_folders():
    """Those of sandboxes that nobody holds. Another test may be making or removing its own."""
    found = []
    for parent in [*scratch_parents(), *hierarchy.possible_parents(None)]:
        with locked(parent):
            for folder in parent.glob(f"{PREFIX}*"):
                with suppress(FileNotFoundError):
                    found += [] if is_locked(folder) or not folder.exists() else [folder]
    return found


def processes(*marks):
    found = []
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            found += [line for line in [file.read_bytes()] if any(mark.encode() in line for mark in marks)]
    return found


def test_the_same_command_finishes_after_a_crash_and_nothing_is_left(tmp_path):
    chance, seconds, mounts = random.Random(0), {}, Path("/proc/self/mounts").read_text()
    for number in range(-2, CRASHES):
        task = "sparse" if number % 3 == 1 else "dense"
        grader = Grader(folder := tmp_path / str(number), folder / "cache")
        service = f"setsid sleep {MARK} &" if task == "dense" else ""
        app = grader.submission(
            build=f"sleep 0.4; echo a > $DIR/index; {service}", run=f"sleep 0.15; {service}"
        )
        command, result = grader.command(f"reward_{task}", app), grader.results / task / "demo" / "app"
        started = time.monotonic()
        with subprocess.Popen(command, cwd=folder, start_new_session=True, stderr=subprocess.DEVNULL) as run:
            if number < 0:  # a whole run of each task, to learn how long one takes
                assert run.wait() == 0
                seconds[task] = time.monotonic() - started
                continue
            time.sleep(seconds[task] * (number + chance.random()) / CRASHES)
            send, how = WAYS[number % len(WAYS)]
            with suppress(ProcessLookupError):
                send(run.pid, how)
            with suppress(subprocess.TimeoutExpired):
                run.wait(120)
            has_hung, _ = run.poll() is None, run.kill()
        assert not has_hung
        if (result / "reward.json").exists():
            assert published.is_current(result, grader.details(result)["digests"]["result"])

        again = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        assert again.returncode == 0, again.stderr
        assert grader.details(result)["status"] == "scored" and (result / "reward.json").exists()
        assert not processes(f"sleep\0{MARK}", str(folder))
        assert not abandoned_folders()
        assert not list(grader.results.rglob("*.partial"))
        assert Path("/proc/self/mounts").read_text() == mounts
