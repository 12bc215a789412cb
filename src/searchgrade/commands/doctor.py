"""`searchgrade doctor`: tries each limit for real, and names the fix for each that cannot be had."""

import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path

from searchgrade.errors import GradingError, printable
from searchgrade.sandbox import bubblewrap, cgroups, host, syscalls
from searchgrade.sandbox.gpu import find_gpu
from searchgrade.sandbox.interpreter import describe
from searchgrade.sandbox.session import open_sandbox
from searchgrade.sandbox.spec import Call, Ending, Policy, Spec, Unenforceable
from searchgrade.settings.task import absolute
from searchgrade.tasks import task_named, task_names

_MEMORY_BYTES, _PROCESSES = 64 << 20, 16
_PYTHON = "python -I -S -c"


def _says(word: bytes) -> Callable[[Call], bool]:
    return lambda call: word in call.stdout + call.stderr


_TRIALS: dict[str, tuple[str, Callable[[Call], bool]]] = {
    "non-root user": ("id -u", _says(str(bubblewrap.NOBODY).encode())),
    "read-only files": ("touch /usr/file", _says(b"Read-only")),
    "size of the index": ("head -c 2000000 /dev/zero > /task/index/file", _says(b"No space left")),
    "no network": ("grep -c . /proc/net/route", lambda call: call.stdout.strip() in (b"0", b"1")),
    "CPU mask": (
        f"{_PYTHON} 'import os; os.sched_setaffinity(0, range(1024)); print(len(os.sched_getaffinity(0)))'",
        lambda call: call.stdout == b"1\n",
    ),
    "no threads (Python only)": (
        f"{_PYTHON} 'import threading; threading.Thread().start()'",
        lambda call: call.refused_thread,
    ),
    "no machine code (Python only)": (
        "cp /bin/true /task/index; /task/index/true",
        _says(b"Permission denied"),
    ),
    "process limit": (f"for i in $(seq {2 * _PROCESSES}); do sleep 60 & done", _says(b"fork")),
    "memory limit": (
        f"{_PYTHON} 'b\"x\" * {2 * _MEMORY_BYTES}'",
        lambda call: call.ending is Ending.OUT_OF_MEMORY,
    ),
}


def _check(name: str, trial: Callable[[], str | None]) -> bool:
    try:
        detail = trial()
    except Unenforceable as obstacle:
        print(printable(f"FAIL  {name}: {obstacle.cause}\n      Fix: {obstacle.fix}"))
    except GradingError as error:
        print(printable(f"FAIL  {name}: {error}"))
    else:
        print(f"ok    {name}" + (f": {detail}" if detail else ""))
        return True
    return False


def _try_cgroup(parent: Path | None) -> str:
    with cgroups.new_cgroup(parent, _MEMORY_BYTES, _PROCESSES) as cgroup:
        return f"v{cgroup.version}, beneath {cgroup.folders['memory'].parent}"


def _try_limit(spec: Spec, name: str) -> None:
    script, held = _TRIALS[name]
    if "Python only" in name:
        spec = dataclasses.replace(spec, single_process=True, only_scripts=(), may_run_memory=False)
    with open_sandbox(spec) as sandbox:
        call = sandbox.call(["sh", "-c", script], 60)
    if not held(call):
        raise GradingError(f"the limit did not hold: `{script}` gave {call.stdout + call.stderr!r:.200}")


def _print_capacity() -> None:
    cpus, memory_bytes = len(host.usable_cpus()), host.memory_bytes()
    print(f"\nThis host has {cpus} CPUs and {memory_bytes / 2**30:.1f} GiB.")
    for task in task_names():
        options = task_named(task).options({})
        if options.build_cpus > cpus or options.memory_bytes > memory_bytes:
            print(
                f"  {task} wants up to {options.build_cpus} and {options.memory_bytes / 2**30:g} GiB. "
                "It grades with what there is."
            )
    try:
        print(f"  GPU: {find_gpu(None).name}")
    except GradingError:
        print("  No GPU. A task needs one only if its `gpu` is set, as official data may do.")


def main(cgroup_parent: Path | None) -> int:
    parent = cgroup_parent and absolute(cgroup_parent)
    policy = Policy(describe(), parent)
    spec = Spec(policy, _MEMORY_BYTES, 1, _PROCESSES, 1 << 20, tmpfs_bytes={"/task/index": 1 << 20})
    healthy = _check("namespaces", bubblewrap.require_bubblewrap)
    if host.IS_LINUX:
        healthy &= _check(
            "system call filter", lambda: f"{len(syscalls.compile_filter(spec)) // 8} instructions"
        )
        healthy &= _check("cgroup without swap", lambda: _try_cgroup(parent))
    if healthy:
        for name in _TRIALS:
            healthy &= _check(name, functools.partial(_try_limit, spec, name))
    _print_capacity()
    if healthy:
        print("\nEvery limit can be enforced.")
    else:
        print("\nThis host gives no reward. To measure a submission that you trust, set unenforced=true.")
    return int(not healthy)
