"""The one-process rule, judged at the moments when the seccomp filter stops a process. Nothing polls."""

import errno
import fcntl
import mmap
import os
import struct
from contextlib import suppress
from pathlib import PurePath

from searchgrade.sandbox import host, syscalls

# From <linux/seccomp.h>; the same on x86-64 and Arm.
_RECEIVE, _SEND, _CONTINUE = 0xC0502100, 0xC0182101, 1
_NOTIFICATION, _RESPONSE = struct.Struct("QIIi12x6Q"), struct.Struct("QqiI")
_STACK_DEPTH_BYTES = 4 << 20

_SYSTEM_FOLDERS = {"/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/lib/cargo/bin/coreutils"}
_LAUNCHER_TOOLS = {
    *("sh", "dash", "bash", "busybox", "coreutils", "env", "nice", "time", "timeout", "true", "test"),
    *("basename", "dirname", "readlink", "realpath", "pwd", "mkdir", "mktemp", "cp", "mv", "rm", "ls"),
    *("cat", "cut", "date", "echo", "grep", "head", "printf", "sed", "tail", "tee", "tr"),
    *("id", "ldconfig", "lscpu", "nproc", "uname"),
}


def spare_page(pid: int, length: int, flags: int) -> int | None:
    """Return the address to give a process that asks for writable code, or None to refuse it.

    From Python 3.14, ctypes and so NumPy cannot be imported unless libffi gets one such page, which it does
    not run. It gets a page far down the process's own stack, which is empty, writable and not executable.
    """
    if (length, flags) != (mmap.PAGESIZE, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS):
        return None
    with suppress(OSError):
        if stack := int(host.read_kernel_file(f"/proc/{pid}/stat").rpartition(")")[2].split()[25]):
            return stack - stack % mmap.PAGESIZE - _STACK_DEPTH_BYTES
    return None


class WorkerWatch:
    """At most one process that is not a thin shell launcher's tool may be alive at a time."""

    def __init__(self, listener: int, proc: int) -> None:
        self.listener = listener
        self.refused_thread = False
        self.saw_workers = False
        self._proc = proc
        self._clone, self._mmap = syscalls.number("clone"), syscalls.number("mmap")

    def answer(self) -> None:
        notification = bytearray(_NOTIFICATION.size)
        with suppress(FileNotFoundError):  # the process was killed while it waited
            fcntl.ioctl(self.listener, _RECEIVE, notification)
            ticket, pid, _, call, _, length, _, flags, *_ = _NOTIFICATION.unpack(notification)
            if call == self._mmap:
                page = spare_page(pid, length, flags)
                verdict = (page, 0, 0) if page else (0, -errno.EPERM, 0)
            else:
                self.saw_workers |= sum(map(self._is_engine, os.listdir(self._proc))) > 1
                self.refused_thread |= call == self._clone
                verdict = (0, -errno.EPERM, 0) if call == self._clone else (0, 0, _CONTINUE)
            fcntl.ioctl(self.listener, _SEND, _RESPONSE.pack(ticket, *verdict))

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
