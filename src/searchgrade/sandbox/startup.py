"""Starting the launcher inside its enclosure."""

import errno
import os
import platform
import re
import select
import socket
import subprocess
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from searchgrade.errors import GradingError
from searchgrade.sandbox import bubblewrap, cgroups, hierarchy, launcher, syscalls
from searchgrade.sandbox.bare import bare_tree, kill_descendants
from searchgrade.sandbox.enclosure import Enclosure
from searchgrade.sandbox.logs import Log
from searchgrade.sandbox.spec import Spec, Unenforceable
from searchgrade.sandbox.workers import WorkerWatch

_START_SECONDS = 120
# Joins each cgroup that is named before "--" and then runs the rest, so that nothing runs outside them.
_NOT_ADMITTED = 77
_GATE = f'until [ "$1" = -- ]; do echo 0 >"$1" || exit {_NOT_ADMITTED}; shift; done; shift; exec "$@"'
THREAD_COUNTS = [f"{library}_NUM_THREADS" for library in ("OMP", "OPENBLAS", "MKL", "NUMEXPR", "RAYON")]
PLAIN_ENVIRONMENT = {"LANG": "C.UTF-8", "PYTHONDONTWRITEBYTECODE": "1", "PYTHONUNBUFFERED": "1"}
_APPARMOR_FIX = (
    "if AppArmor confines bubblewrap, as on Ubuntu from 25.04, run `sudo aa-disable bwrap-userns-restrict` "
    "and `sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0`."
)


@dataclass(frozen=True)
class Running:
    channel: socket.socket
    stdout: Log
    stderr: Log
    mounts: dict[str, int]
    """A descriptor of each tmpfs, which keeps it readable after the sandbox has ended."""
    watch: WorkerWatch | None
    translate: Callable[[str], str]
    limits: dict[str, Any]
    stop: Callable[[Callable[[], object]], None]
    """Ends every process, and calls its argument while the kernel takes them down."""


def _library_path(spec: Spec) -> dict[str, str]:
    folders = [str(folder) for libraries in spec.libraries for folder in libraries.search_path]
    return {"LD_LIBRARY_PATH": ":".join(folders)} if folders else {}


def _process_limit(most: int) -> int:
    """Return the RLIMIT_NPROC that leaves a sandbox so many. Before Linux 5.14 it counts the whole user."""
    if tuple(map(int, re.findall(r"\d+", platform.release())[:2])) >= (5, 14):
        return most
    import psutil

    processes = (process.info for process in psutil.process_iter(["uids", "num_threads"]))
    return most + sum(
        one["num_threads"] or 0 for one in processes if one["uids"] and one["uids"].real == os.getuid()
    )


def _environment(spec: Spec, enclosure: Enclosure, translate: Callable[[str], str]) -> dict[str, str]:
    return {
        "PATH": ":".join(map(translate, bubblewrap.search_path(spec.policy.interpreter).split(":"))),
        **PLAIN_ENVIRONMENT,
        **dict.fromkeys(("USER", "LOGNAME"), "nobody"),
        **_library_path(spec),
        **dict.fromkeys(THREAD_COUNTS, str(len(enclosure.cpus))),
        **({"CUDA_VISIBLE_DEVICES": spec.gpu.uuid} if spec.gpu else {}),
        **{name: translate(value) for name, value in spec.environment.items()},
    }


def start(spec: Spec, enclosure: Enclosure, scratch: Path, stack: ExitStack) -> Callable[[], Running]:
    """Start the launcher, and return the function that waits until it is ready."""
    (scratch / "inbox").mkdir()
    (scratch / "inbox").chmod(0o755)
    python = spec.policy.interpreter.executable.resolve()
    translate: Callable[[str], str] = str
    command, sizes = list[str](), dict[str, int]()
    if enclosure.namespaces:
        command, sizes = bubblewrap.command(spec, scratch, enclosure.memory_bytes)
    else:
        translate = stack.enter_context(bare_tree(spec, scratch))
    command += [str(python), "-I", "-S", "-"]
    user = bubblewrap.NOBODY if enclosure.namespaces and os.geteuid() == 0 else None

    entries = enclosure.own_cgroup.entry_files if enclosure.own_cgroup else []
    channel, their_end = socket.socketpair()
    stack.enter_context(channel)
    with their_end:
        passed = [their_end.fileno()]
        if step := enclosure.job_step:
            command, passed = step.wrapped(command, *passed), [*passed, step.connection.fileno()]
        else:
            command = ["/bin/sh", "-c", _GATE, "sh", *map(str, entries), "--", *command, str(*passed)]
        process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            pass_fds=passed,
            env=_library_path(spec),
            start_new_session=True,
        )
    stack.enter_context(process)
    assert process.stdin and process.stdout and process.stderr
    stdout, stderr = Log(process.stdout.fileno()), Log(process.stderr.fileno())
    listeners: list[int] = []

    def stop(meanwhile: Callable[[], object] = lambda: None) -> None:
        if enclosure.own_cgroup:
            # bubblewrap lives to reap the launcher, or a container without an init would gather zombies.
            cgroups.send_kills(enclosure.own_cgroup.folders["memory"], spare=process.pid)
            meanwhile()
            cgroups.kill_all(enclosure.own_cgroup.folders["memory"], spare=process.pid)
        elif step:
            step.kill_sandbox()
        elif not enclosure.namespaces and process.poll() is None:
            kill_descendants(process.pid)
        # The launcher exits when its channel closes, and the kernel then kills its whole namespace.
        channel.close()
        while listeners:
            os.close(listeners.pop())
        with suppress(subprocess.TimeoutExpired):
            process.wait(_START_SECONDS if process.stdin and process.stdin.closed else 0)
        process.kill()

    stack.callback(stop)
    for log in (stdout, stderr) if user else ():
        os.fchown(log.descriptor, bubblewrap.NOBODY, -1)  # or /dev/stderr could not be opened
    with suppress(BrokenPipeError), process.stdin:  # the wait for the launcher tells why it is gone
        process.stdin.write(Path(launcher.__file__).read_bytes())

    listen = spec.single_process and enclosure.syscall_filter is not None
    restricts_code = spec.only_scripts is not None and enclosure.namespaces
    shared = [*spec.tmpfs_bytes, *(["/proc"] if listen else [])]
    setup = {
        "confine": enclosure.namespaces,
        "user": user,
        "groups": spec.gpu.groups if spec.gpu else [],
        "sizes": sizes,
        "cpus": enclosure.cpus,
        "writable": [*spec.tmpfs_bytes, "/dev/shm"],
        "no_exec": [*spec.read_only, *spec.tmpfs_bytes, "/dev/shm"] if restricts_code else [],
        "scripts": spec.only_scripts or (),
        "filter": (enclosure.syscall_filter or b"").hex(),
        "seccomp_call": syscalls.number("seccomp") if enclosure.syscall_filter else None,
        "listen": listen,
        # In a user namespace of its own, this limit counts the sandbox's processes and not the user's.
        "max_processes": _process_limit(spec.max_processes) if step else None,
        "shared": [translate(path) for path in shared],
        "folders": [translate(path) for path in spec.folders],
        "readable": [*map(translate, spec.read_only), str(python), str(spec.policy.interpreter.prefix)],
        "directory": translate(spec.directory),
        "environment": _environment(spec, enclosure, translate),
    }
    with suppress(ConnectionError):
        launcher.send(channel, setup)

    def wait() -> Running:
        ready, descriptors = _greeting(process, channel, spec, stderr)
        limits = {"cpus": ready["cpus"]} | enclosure.read_back()
        if listen:
            listeners.append(descriptors.pop())
        for descriptor in descriptors:
            stack.callback(os.close, descriptor)
        mounts = dict(zip(shared, descriptors, strict=True))
        watch = WorkerWatch(listeners[0], mounts.pop("/proc")) if listen else None
        if enclosure.namespaces:
            found = {path: os.statvfs(descriptor) for path, descriptor in mounts.items()}
            limits["tmpfs_bytes"] = {path: size.f_blocks * size.f_frsize for path, size in found.items()}
        if spec.gpu:
            limits["gpu"] = f"{spec.gpu.name} ({spec.gpu.uuid})"
        return Running(channel, stdout, stderr, mounts, watch, translate, limits, stop)

    return wait


def _obstacle(stage: str, number: int) -> Unenforceable:
    """Return the error for what the kernel refused the launcher."""
    work = {"mount": "mount its folders", "user": "give up its privileges", "filter": "filter system calls"}
    cause = f"The sandbox cannot {work[stage]} ({os.strerror(number)})."
    if stage != "filter":
        return Unenforceable(cause, _APPARMOR_FIX)
    if number != errno.EBUSY:
        return Unenforceable(cause, "use Linux 5.5 or later, with seccomp.")
    return Unenforceable(
        f"{cause} Another program already supervises them, and the kernel allows only one.",
        "on WSL2, set networkingMode=NAT in .wslconfig and run `wsl --shutdown`. In a container, turn off "
        "its interception of system calls.",
    )


def _greeting(
    process: subprocess.Popen[bytes], channel: socket.socket, spec: Spec, stderr: Log
) -> tuple[dict[str, Any], list[int]]:
    """Return the launcher's first message with its descriptors, or raise why the sandbox cannot be used."""
    ready, descriptors = None, list[int]()
    if select.select([channel], [], [], _START_SECONDS)[0]:
        ready, descriptors = launcher.receive(channel)
    if ready is None:
        with suppress(subprocess.TimeoutExpired):
            process.wait(1)
        complaint = stderr.take().decode(errors="replace").strip()
        if process.returncode == _NOT_ADMITTED:
            raise hierarchy.explain(OSError(errno.EACCES, "no process may join it", complaint))
        raise GradingError(f"The sandbox did not start: {complaint}")
    if stage := ready.get("refused"):
        raise _obstacle(stage, ready["errno"])
    if path := ready["unreadable"]:
        source = spec.read_only.get(path, path)
        raise GradingError(f"The sandbox's user may not read {source}. Fix: chmod -R a+rX '{source}'")
    return ready, descriptors
