"""Running a submission's scripts as the grader would, but as plain processes in a temporary folder."""

import ctypes
import os
import shlex
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from searchgrade.errors import Reason, Rejection, printable

_PR_SET_CHILD_SUBREAPER = 36
_SHOWN_LOG_BYTES = 3000


def _children() -> list[int]:
    """Return this process's living children, after collecting those that have ended."""
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    found = []
    for status in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError, IndexError):
            if int(status.read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(status.parent.name))
    return found


def end_leftovers() -> bool:
    """Kill all that the scripts left running, and say whether there was anything."""
    were_any = False
    while children := _children():
        were_any = True
        for pid in children:
            os.kill(pid, signal.SIGKILL)
    return were_any


def _kill_group(pid: int) -> None:
    with suppress(ProcessLookupError):
        os.killpg(pid, signal.SIGKILL)


class Rehearsal:
    """`places` maps each of the sandbox's folders to the one that stands in for it."""

    def __init__(self, places: Mapping[str, Path], environment: Mapping[str, str], scratch: Path) -> None:
        if sys.platform == "linux":  # a service that detaches itself then still becomes our child
            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        self._places, self._log = places, scratch / "log"
        (programs := scratch / "bin").mkdir()
        for name in ("python", "python3"):
            (programs / name).write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@"\n')
            (programs / name).chmod(0o755)
        self._environment = {name: self.local(value) for name, value in environment.items()}
        self._environment["PATH"] = f"{programs}:/usr/local/bin:/usr/bin:/bin"

    def local(self, word: str) -> str:
        """Return the word, or what stands in for it if it is a path in the sandbox."""
        for inside, outside in self._places.items():
            if word == inside or word.startswith(f"{inside}/"):
                return f"{outside}{word[len(inside) :]}"
        return word

    def call(
        self, command: Sequence[str], patience_seconds: float, cpus: int, counts: Sequence[str]
    ) -> float:
        """Run a script and return its time. `counts` are the variables for the number of threads."""
        words = [self.local(word) for word in command]
        script, environment = Path(words[0]), self._environment | dict.fromkeys(counts, str(cpus))
        for name in ("HOME", "TMPDIR", "XDG_CACHE_HOME"):
            os.makedirs(environment[name], exist_ok=True)
        with self._log.open("wb") as log:
            started = time.monotonic()
            try:
                process = subprocess.Popen(
                    words,
                    cwd=script.parent,
                    env=environment,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )
            except OSError as error:
                message = f"{script.name} could not be started: {error.strerror}. Check its #! line."
                raise Rejection(Reason.RUN_FAILED, message) from error
            timer = threading.Timer(patience_seconds, _kill_group, [process.pid])
            timer.daemon = True
            timer.start()
            status, seconds = process.wait(), time.monotonic() - started
            timer.cancel()
        if status:
            how = "timed out" if seconds >= patience_seconds else f"exited with status {status}"
            said = printable(self._log.read_bytes()[-_SHOWN_LOG_BYTES:].decode(errors="replace"))
            raise Rejection(Reason.RUN_FAILED, f"{script.name} {how} after {seconds:.2f} s.\n{said}")
        return seconds
