"""The life of a worker process: it answers its parent's calls, and never outlives that parent."""

import ctypes
import gc
import os
import resource
import select
import signal
import sys
import tempfile
import threading
import traceback
from multiprocessing.connection import Connection
from typing import Any

from searchgrade.errors import GradingError, explain
from searchgrade.runner.workers import function_named

_SPENT_KIBIBYTES = 1 << 20
_PIDFD_OPEN = 434  # on every processor; conda's Python has no os.pidfd_open


def is_spent() -> bool:
    """Say whether this process holds what no timed step should run beside: a model, or much memory."""
    has_much = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss > _SPENT_KIBIBYTES + _inherited_kibibytes
    return has_much or not sys.modules.keys().isdisjoint({"torch", "huggingface_hub"})


_inherited_kibibytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # exec keeps the parent's peak


def _end_with(parent: int) -> None:
    """Have this process killed when its parent ends.

    A worker that outlived a killed run would write into the folders of the next one.
    """
    if (descriptor := ctypes.CDLL(None).syscall(_PIDFD_OPEN, parent, 0)) < 0:  # before Linux 5.3
        return

    def wait() -> None:
        select.select([descriptor], [], [])
        os.kill(os.getpid(), signal.SIGKILL)

    threading.Thread(target=wait, daemon=True).start()


def _interrupt(*_: Any) -> None:
    """Unwind once, so that a second signal does not cut short the removal of a sandbox."""
    _on_signals(lambda *_: None)
    raise KeyboardInterrupt


def _on_signals(handler: Any) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, handler)


def _answer(
    function: str, arguments: Any, folder: str, environment: dict[str, str], cpus: set[int] | None
) -> Any:
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    tempfile.tempdir = None
    if cpus:
        os.sched_setaffinity(0, cpus)
    return function_named(function)(*arguments)


def main() -> None:
    connection = Connection(int(sys.argv[1]))
    os.set_inheritable(connection.fileno(), False)
    if sys.platform == "linux":
        _end_with(int(sys.argv[2]))
    os.umask(0o022)  # the sandbox's user has to read what is derived from the data
    try:
        function_named("searchgrade.runner.grading:advance")
        gc.freeze()  # so that no later collection walks what the imports made
        while True:
            signal.signal(signal.SIGINT, lambda *_: None)  # an idle worker has nothing to interrupt
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            request, value, error = connection.recv(), None, None
            _on_signals(_interrupt)
            try:
                value = _answer(*request)
            except (GradingError, OSError) as fault:
                error = explain(fault)
            except Exception:
                error = f"searchgrade itself failed, so there is no measurement.\n{traceback.format_exc()}"
            connection.send((value, error, not is_spent()))
    except (EOFError, ConnectionError, KeyboardInterrupt) as end:
        os._exit(130 if isinstance(end, KeyboardInterrupt) else 0)
