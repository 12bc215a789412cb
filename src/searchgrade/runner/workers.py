"""Worker processes, which are kept from one call to the next so that they import everything once.

A clock must not share its interpreter with the caller's threads, and a step changes its process: its output,
its CPUs and, under cgroup v2, its cgroup. So steps never run in the caller's own process.
"""

import atexit
import importlib
import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import Pipe
from typing import Any

from searchgrade.errors import GradingError

_START = "import sys; sys.path[:] = sys.argv[3:]; from searchgrade.runner.worker_main import main; main()"


class _Worker:
    def __init__(self) -> None:
        self.connection, theirs = Pipe()
        with theirs:
            command = [
                sys.executable,
                "-c",
                _START,
                str(theirs.fileno()),
                str(os.getpid()),
                *map(os.path.abspath, sys.path),
            ]
            self.process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=2, pass_fds=[theirs.fileno()]
            )

    def end(self) -> None:
        self.connection.close()
        self.process.terminate()  # on which it takes its sandbox down, if it has one
        self.process.wait()


_idle: list[_Worker] = []
os.register_at_fork(after_in_child=_idle.clear)


@atexit.register
def end_idle() -> None:
    """End the workers that are waiting for a call."""
    while _idle:
        _idle.pop().end()


def start_one() -> None:
    """Have a worker ready for the next call, so that its imports overlap with the caller's work."""
    if not _idle:
        _idle.append(_Worker())


def function_named(name: str) -> Callable[..., Any]:
    module, function = name.split(":")
    found: Callable[..., Any] = getattr(importlib.import_module(module), function)
    return found


def _take() -> _Worker:
    with suppress(IndexError):
        while (worker := _idle.pop()).process.poll() is not None:
            worker.end()
        return worker
    return _Worker()


def call(function: str, *arguments: Any) -> Any:
    """Call `module:function` in a worker, in this thread's folder and environment and on its CPUs."""
    worker = _take()
    cpus = os.sched_getaffinity(0) if sys.platform == "linux" else None
    try:
        worker.connection.send((function, arguments, os.getcwd(), dict(os.environ), cpus))
        value, error, is_reusable = worker.connection.recv()
    except BaseException as interruption:
        worker.end()
        if isinstance(interruption, EOFError | ConnectionError):
            status = worker.process.returncode
            raise GradingError(
                f"The grader's worker ended with status {status}, so there is no measurement."
            ) from None
        raise
    if is_reusable:
        _idle.append(worker)
    else:
        worker.end()
    if error is not None:
        raise GradingError(error)
    return value
