"""`searchgrade doctor`: tries each limit for real, and names the fix for each that cannot be had."""

import dataclasses
import functools
import shutil
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from searchgrade.errors import GradingError, printable
from searchgrade.sandbox import bubblewrap, host, syscalls
from searchgrade.sandbox.cuda import require_cuda
from searchgrade.sandbox.enclosure import limit_memory, memory_to_give
from searchgrade.sandbox.gpu import GpuFault, find_gpu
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
    "localhost": (
        f"{_PYTHON} 'import socket; socket.create_server((\"localhost\", 0))'",
        lambda call: call.succeeded,
    ),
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
    except (Unenforceable, GpuFault) as obstacle:
        print(printable(f"FAIL  {name}: {obstacle.cause}\n      Fix: {obstacle.fix}"))
    except (GradingError, OSError) as error:
        print(printable(f"FAIL  {name}: {error}"))
    else:
        print(f"ok    {name}" + (f": {detail}" if detail else ""))
        return True
    return False


def _try_cgroup(spec: Spec) -> str:
    with ExitStack() as stack:
        cgroup, step = limit_memory(spec, _MEMORY_BYTES, stack)
        where = "in a Slurm job step" if step else f"beneath {cgroup.folders['memory'].parent}"
        return f"v{cgroup.version}, {where}"


def _try_limit(spec: Spec, name: str) -> None:
    script, held = _TRIALS[name]
    if "Python only" in name:
        spec = dataclasses.replace(spec, single_process=True, only_scripts=(), may_run_memory=False)
    with open_sandbox(spec) as sandbox:
        call = sandbox.call(["sh", "-c", script], 60)
    if not held(call):
        raise GradingError(f"the limit did not hold: `{script}` gave {call.stdout + call.stderr!r:.200}")


def _print_capacity(parent: Path | None) -> None:
    cpus, memory_bytes = len(host.usable_cpus()), memory_to_give(parent)
    print(f"\nA sandbox here can have {cpus} CPUs and {memory_bytes / 2**30:.1f} GiB.")
    for task in task_names():
        options = task_named(task).options({})
        if options.build_cpus > cpus or options.memory_bytes > memory_bytes:
            print(
                f"  {task} wants up to {options.build_cpus} and {options.memory_bytes / 2**30:g} GiB. "
                "It grades with what there is."
            )


def main(cgroup_parent: Path | None, python: str | None) -> int:
    parent = cgroup_parent and absolute(cgroup_parent)
    policy = Policy(describe(python), parent)
    spec = Spec(policy, _MEMORY_BYTES, 1, _PROCESSES, 1 << 20, tmpfs_bytes={"/task/index": 1 << 20})
    healthy = _check("namespaces", bubblewrap.require_bubblewrap)
    if host.IS_LINUX:
        healthy &= _check(
            "system call filter", lambda: f"{len(syscalls.compile_filter(spec)) // 8} instructions"
        )
        healthy &= _check("cgroup without swap", lambda: _try_cgroup(spec))
    if healthy:
        for name in _TRIALS:
            healthy &= _check(name, functools.partial(_try_limit, spec, name))
    gpu_works = None
    if healthy and shutil.which("nvidia-smi"):
        gpu_works = _check("CUDA in the sandbox", lambda: require_cuda(policy, find_gpu(None)))
    _print_capacity(parent)
    if not healthy:
        print("\nThis host gives no reward. To measure a submission that you trust, set unenforced=true.")
    elif gpu_works:
        print("\nEvery limit can be enforced.")
    else:
        print("\nEvery limit can be enforced, but no GPU can be used. Only the setting `gpu` needs one.")
    return int(not healthy or gpu_works is False)
