"""The one-process rule, judged at the moments when the seccomp filter stops a process. Nothing polls."""

import errno
import fcntl
import os
import struct
from contextlib import suppress
from pathlib import PurePath

from searchgrade.sandbox import syscalls

# From <linux/seccomp.h>; the same on x86-64 and Arm.
_RECEIVE, _SEND, _CONTINUE = 0xC0502100, 0xC0182101, 1
_NOTIFICATION, _RESPONSE = struct.Struct("QIIi60x"), struct.Struct("QqiI")

_SYSTEM_FOLDERS = {"/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/lib/cargo/bin/coreutils"}
_LAUNCHER_TOOLS = {
    *("sh", "dash", "bash", "busybox", "coreutils", "env", "nice", "time", "timeout", "true", "test"),
    *("basename", "dirname", "readlink", "realpath", "pwd", "mkdir", "mktemp", "cp", "mv", "rm", "ls"),
    *("cat", "cut", "date", "echo", "grep", "head", "printf", "sed", "tail", "tee", "tr"),
    *("id", "ldconfig", "lscpu", "nproc", "uname"),
}


class WorkerWatch:
    """At most one process that is not a thin shell launcher's tool may be alive at a time."""

    def __init__(self, listener: int, proc: int) -> None:
        self.listener = listener
        self.refused_thread = False
        self.saw_workers = False
        self._proc = proc
        self._clone = syscalls.number("clone")

    def answer(self) -> None:
        notification = bytearray(_NOTIFICATION.size)
        with suppress(FileNotFoundError):  # the process was killed while it waited
            fcntl.ioctl(self.listener, _RECEIVE, notification)
            ticket, _, _, call = _NOTIFICATION.unpack(notification)
            self.saw_workers |= sum(map(self._is_engine, os.listdir(self._proc))) > 1
            self.refused_thread |= call == self._clone
            verdict = (-errno.EPERM, 0) if call == self._clone else (0, _CONTINUE)
            fcntl.ioctl(self.listener, _SEND, _RESPONSE.pack(ticket, 0, *verdict))

    def _is_engine(self, pid: str) -> bool:
        if not pid.isdigit() or pid == "1":
            return False
        try:
            program = PurePath(os.readlink(f"{pid}/exe", dir_fd=self._proc))
        except FileNotFoundError, ProcessLookupError:
            return False
        except OSError:  # it hides its program, or that has a path too long to read
            return True
        return not (str(program.parent) in _SYSTEM_FOLDERS and program.name in _LAUNCHER_TOOLS)
