"""Starting the launcher inside its enclosure."""

import os
import select
import socket
import subprocess
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from searchgrade.errors import GradingError
from searchgrade.sandbox import bubblewrap, cgroups, hierarchy, host, launcher, syscalls
from searchgrade.sandbox.bare import bare_tree, kill_descendants
from searchgrade.sandbox.enclosure import Enclosure
from searchgrade.sandbox.logs import Log
from searchgrade.sandbox.spec import Spec, Unenforceable
from searchgrade.sandbox.workers import WorkerWatch

_START_SECONDS = 120
# Waits until it has been put in its cgroup and on its CPUs, so that nothing runs outside them.
_GATE = ["/bin/sh", "-c", 'read go && exec "$@"', "sh"]
_THREAD_COUNTS = ("OMP", "OPENBLAS", "MKL", "NUMEXPR", "RAYON")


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
    stop: Callable[[], None]


def _environment(spec: Spec, enclosure: Enclosure, translate: Callable[[str], str]) -> dict[str, str]:
    return {
        "PATH": ":".join(map(translate, bubblewrap.search_path(spec.policy.interpreter).split(":"))),
        "LANG": "C.UTF-8",
        "PYTHONDONTWRITEBYTECODE": "1",
        **{f"{library}_NUM_THREADS": str(len(enclosure.cpus)) for library in _THREAD_COUNTS},
        **({"CUDA_VISIBLE_DEVICES": spec.gpu.uuid} if spec.gpu else {}),
        **{name: translate(value) for name, value in spec.environment.items()},
    }


def start(spec: Spec, enclosure: Enclosure, scratch: Path, stack: ExitStack) -> Running:
    (scratch / "inbox").mkdir()
    (scratch / "inbox").chmod(0o755)
    python = spec.policy.interpreter.executable.resolve()
    translate: Callable[[str], str] = str
    if enclosure.namespaces:
        command = [*bubblewrap.command(spec, scratch, enclosure.memory_bytes), str(python)]
        command += ["-I", "-S", "-"]
    else:
        translate = stack.enter_context(bare_tree(spec, scratch))
        command = [str(python), "-I", "-S", "-"]
    user = bubblewrap.NOBODY if enclosure.namespaces and os.geteuid() == 0 else None

    channel, their_end = socket.socketpair()
    stack.enter_context(channel)
    with their_end:
        process = subprocess.Popen(
            [*_GATE, *command, str(their_end.fileno())],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            pass_fds=[their_end.fileno()],
            env={},
            start_new_session=True,
        )
    stack.enter_context(process)
    assert process.stdin and process.stdout and process.stderr
    stdout, stderr = Log(process.stdout.fileno()), Log(process.stderr.fileno())
    listeners: list[int] = []

    def stop() -> None:
        if enclosure.own_cgroup:
            # bubblewrap lives to reap the launcher, or a container without an init would gather zombies.
            cgroups.kill_all(enclosure.own_cgroup.folders["memory"], spare=process.pid)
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
    _admit(process.pid, enclosure)
    for log in (stdout, stderr) if user else ():
        os.fchown(log.descriptor, bubblewrap.NOBODY, -1)  # or /dev/stderr could not be opened
    limits = enclosure.read_back(process.pid)
    process.stdin.write(b"\n" + Path(launcher.__file__).read_bytes())
    process.stdin.close()

    listen = spec.single_process and enclosure.syscall_filter is not None
    restricts_code = spec.only_scripts is not None and enclosure.namespaces
    shared = [*spec.tmpfs_bytes, *(["/proc"] if listen else [])]
    setup = {
        "confine": enclosure.namespaces,
        "user": user,
        "writable": [*spec.tmpfs_bytes, "/dev/shm"],
        "no_exec": [*spec.read_only, *spec.tmpfs_bytes, "/dev/shm"] if restricts_code else [],
        "scripts": spec.only_scripts,
        "filter": (enclosure.syscall_filter or b"").hex(),
        "seccomp_call": syscalls.number("seccomp") if enclosure.syscall_filter else None,
        "listen": listen,
        # In a user namespace of its own, this limit counts the sandbox's processes and not the user's.
        "max_processes": spec.max_processes if enclosure.scheduler_cgroup else None,
        "shared": [translate(path) for path in shared],
        "folders": [translate(path) for path in spec.folders],
        "readable": [*map(translate, spec.read_only), str(python), str(spec.policy.interpreter.prefix)],
        "directory": translate(spec.directory),
        "environment": _environment(spec, enclosure, translate),
    }
    descriptors = _greet(channel, setup, spec, stderr)
    if listen:
        listeners.append(descriptors.pop())
    for descriptor in descriptors:
        stack.callback(os.close, descriptor)
    mounts = dict(zip(shared, descriptors, strict=True))
    watch = WorkerWatch(listeners[0], mounts.pop("/proc")) if listen else None
    if enclosure.namespaces:
        sizes = {path: os.statvfs(descriptor) for path, descriptor in mounts.items()}
        limits["tmpfs_bytes"] = {path: size.f_blocks * size.f_frsize for path, size in sizes.items()}
    if spec.gpu:
        limits["gpu"] = f"{spec.gpu.name} ({spec.gpu.uuid})"
    return Running(channel, stdout, stderr, mounts, watch, translate, limits, stop)


def _admit(pid: int, enclosure: Enclosure) -> None:
    if host.IS_LINUX:
        os.sched_setaffinity(pid, enclosure.cpus)
    if enclosure.own_cgroup:
        try:
            enclosure.own_cgroup.add(pid)
        except OSError as error:
            raise hierarchy.explain(error) from error


def _greet(channel: socket.socket, setup: dict[str, Any], spec: Spec, stderr: Log) -> list[int]:
    ready, descriptors = None, list[int]()
    with suppress(ConnectionError):
        launcher.send(channel, setup)
        if select.select([channel], [], [], _START_SECONDS)[0]:
            ready, descriptors = launcher.receive(channel)
    if ready is None:
        raise GradingError(f"The sandbox did not start: {stderr.take().decode(errors='replace').strip()}")
    if obstacle := ready.get("cannot_mount"):
        raise Unenforceable(
            f"The sandbox cannot mount a submission's folders as noexec ({obstacle}).",
            "if AppArmor confines bubblewrap, as on Ubuntu from 25.04, run `sudo aa-disable "
            "bwrap-userns-restrict` and `sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0`.",
        )
    if path := ready["unreadable"]:
        source = spec.read_only.get(path, path)
        raise GradingError(f"The sandbox's user may not read {source}. Fix: chmod -R a+rX '{source}'")
    return descriptors
