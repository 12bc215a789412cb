"""Process 1 of the sandbox: starts each call and reports its exit. The clock stays outside.

It runs on the submission's interpreter, so it uses only the standard library of Python 3.8. The kernel
drops signals that the sandbox sends to its process 1, and hands it every orphan.

Every round starts it anew, so it avoids json, socket, signal and typing, which would triple its start-up.
"""

from __future__ import annotations

import _signal as signal  # type: ignore[import-not-found,unused-ignore]
import _socket as socket
import ctypes
import marshal
import os
import resource
import select
import struct
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MARSHAL_VERSION = 4  # which every Python 3 since 3.4 reads
CLONE_NEWNS = 0x20000
MS_NOSUID, MS_NODEV, MS_NOEXEC, MS_REMOUNT, MS_BIND = 2, 4, 8, 32, 4096
OPEN_FILES = 1 << 20
CAPABILITY_VERSION_3 = 0x20080522
PR_SET_DUMPABLE = 4
PR_SET_CHILD_SUBREAPER = 36
SECCOMP_SET_MODE_FILTER = 1
SECCOMP_FILTER_FLAG_NEW_LISTENER = 8


def send(channel: socket.socket, message: dict[str, Any], descriptors: list[int] | None = None) -> None:
    packed = b"".join(struct.pack("i", descriptor) for descriptor in descriptors or ())
    rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, packed)] if packed else []
    line = marshal.dumps(message, MARSHAL_VERSION).hex().encode() + b"\n"
    sent = channel.sendmsg([line], rights)
    if sent < len(line):
        channel.sendall(line[sent:])


def receive(channel: socket.socket) -> tuple[dict[str, Any] | None, list[int]]:
    """Return the next message and the descriptors that came with it, or None once the other side is gone."""
    line, descriptors = b"", []
    while not line.endswith(b"\n"):
        try:
            ahead = channel.recv(65536, socket.MSG_PEEK)
        except ConnectionResetError:
            ahead = b""
        if not ahead:
            return None, []
        part, rights, _, _ = channel.recvmsg(ahead.find(b"\n") + 1 or len(ahead), 256)
        line += part
        for _, _, data in rights:
            descriptors += [number for (number,) in struct.iter_unpack("i", data)]
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    return marshal.loads(bytes.fromhex(line.decode())), descriptors


def first_unreadable(paths: list[str]) -> str | None:
    return next((path for path in paths if not os.access(path, os.R_OK)), None)


def change_mounts(sizes: dict[str, int], no_exec: list[str], scripts: list[str]) -> None:
    """Mount a tmpfs of each size, and let nothing on the `no_exec` mounts be run except the scripts."""
    libc = ctypes.CDLL(None, use_errno=True)

    def mount(path: str, flags: int, options: bytes | None = None) -> int:
        kind, name = options and b"tmpfs", os.fsencode(path)
        return int(libc.mount(kind or name, name, kind, ctypes.c_ulong(flags), options))

    def kept(path: str) -> int:
        return os.statvfs(path).f_flag & (os.ST_RDONLY | os.ST_NOSUID | os.ST_NODEV)

    # bubblewrap's namespace may belong to an outer user namespace, in which this process has no rights.
    if (
        libc.unshare(CLONE_NEWNS)
        or any(mount(path, MS_NOSUID | MS_NODEV, b"mode=755,size=%d" % size) for path, size in sizes.items())
        or any(mount(path, MS_BIND) for path in scripts)
        or any(mount(path, MS_REMOUNT | MS_BIND | MS_NOEXEC | kept(path)) for path in no_exec)
    ):
        raise last_error()


def last_error() -> OSError:
    return OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def give_up_privileges(setup: dict[str, Any]) -> None:
    if setup["user"] is not None:
        for folder in setup["writable"]:
            os.chown(folder, setup["user"], setup["user"])
        os.setgroups(setup["groups"])
        os.setgid(setup["user"])
        os.setuid(setup["user"])
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.capset(struct.pack("Ii", CAPABILITY_VERSION_3, 0), bytes(24)):
        raise last_error()
    libc.prctl(PR_SET_DUMPABLE, 0, 0, 0, 0)  # closes ptrace and /proc/1 to the submission


def install_filter(setup: dict[str, Any]) -> list[int]:
    """Return the filter's listener, if it has one."""
    libc = ctypes.CDLL(None, use_errno=True)
    program = ctypes.create_string_buffer(bytes.fromhex(setup["filter"]))
    header = struct.pack("HP", len(program) // 8, ctypes.addressof(program))
    flags = SECCOMP_FILTER_FLAG_NEW_LISTENER if setup["listen"] else 0
    listener = libc.syscall(setup["seccomp_call"], SECCOMP_SET_MODE_FILTER, flags, header)
    if listener < 0:
        raise last_error()
    return [listener] if setup["listen"] else []


def reap() -> tuple[dict[int, dict[str, Any]], bool]:
    """Return reports on the children that have ended, and whether any other is alive."""
    ended = {}
    try:
        while (child := os.wait4(-1, os.WNOHANG))[0]:
            pid, status, usage = child
            ended[pid] = {
                "exit_code": -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status),
                "cpu_seconds": usage.ru_utime + usage.ru_stime,
                "peak_rss_bytes": usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024),
            }
    except ChildProcessError:
        return ended, False
    return ended, True


def spawn(command: list[str], environment: dict[str, str], stdin: list[int]) -> int:
    try:
        return os.posix_spawnp(
            command[0],
            command,
            environment,
            file_actions=[(os.POSIX_SPAWN_DUP2, descriptor, 0) for descriptor in stdin],
            setpgroup=0,  # conda's Python is built without `setsid`
            setsigdef=(
                signal.SIGPIPE,
                signal.SIGXFSZ,
            ),  # Python ignores both, and children would inherit that
        )
    finally:
        for descriptor in stdin:
            os.close(descriptor)


def serve(channel: socket.socket, environment: dict[str, str], child_signals: int) -> None:
    client = None
    while True:
        ready = select.select([channel.fileno(), child_signals], [], [])[0]
        if child_signals in ready:
            os.read(child_signals, 65536)
            ended, others = reap()
            if client and client in ended:
                channel.send(b" ")  # stops the clock; the report's line may start with a space
                send(channel, {**ended[client], "left_processes": others})
                client = None
        if channel.fileno() not in ready:
            continue
        request, descriptors = receive(channel)
        if request is None:
            return
        if "command" in request:
            # The clock starts only now, so that reading the request is not charged to the call.
            send(channel, {"ready": True})
            if not channel.recv(1):
                return
            try:
                client = spawn(request["command"], environment, descriptors)
            except OSError as error:
                send(channel, {"exit_code": 127, "not_started": error.strerror})
        elif "stop" in request and client:
            for kill in (os.kill, os.killpg):  # it may have left its group
                try:
                    kill(client, signal.SIGKILL)
                except ProcessLookupError:
                    continue
        elif "anyone_left" in request:
            send(channel, {"left_processes": reap()[1]})


def main() -> None:
    channel = socket.socket(fileno=int(sys.argv[1]))
    os.set_inheritable(channel.fileno(), False)
    setup, _ = receive(channel)
    if setup is None:
        return
    with open(os.devnull, "rb") as nothing:  # this program came through stdin, so no file shows it
        os.dup2(nothing.fileno(), 0)
    child_signals, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # with a handler, the submission's SIGINT would arrive
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    cpus = setup["cpus"]
    if sys.platform == "linux":  # only now, so that two launchers can start side by side
        os.sched_setaffinity(0, cpus)
        cpus = sorted(os.sched_getaffinity(0))
    if setup["max_processes"]:
        resource.setrlimit(resource.RLIMIT_NPROC, (setup["max_processes"],) * 2)
    open_files = min(OPEN_FILES, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    stage = "mount"
    try:
        if setup["no_exec"] or setup["sizes"]:
            change_mounts(setup["sizes"], setup["no_exec"], setup["scripts"])
        shared, stage = [os.open(folder, os.O_RDONLY) for folder in setup["shared"]], "user"
        if setup["confine"]:
            resource.setrlimit(resource.RLIMIT_NOFILE, (open_files, open_files))
            give_up_privileges(setup)
            stage = "filter"
            shared += install_filter(setup) if setup["filter"] else []
        elif sys.platform == "linux":
            ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    except OSError as error:
        return send(channel, {"refused": stage, "errno": error.errno})
    os.umask(0o022)
    for folder in setup["folders"]:
        os.makedirs(folder, exist_ok=True)
    os.chdir(setup["directory"])
    os.environ["PATH"] = setup["environment"]["PATH"]
    send(channel, {"cpus": cpus, "unreadable": first_unreadable(setup["readable"])}, shared)
    for descriptor in shared:
        os.close(descriptor)
    serve(channel, setup["environment"], child_signals)


if __name__ == "__main__":
    main()
