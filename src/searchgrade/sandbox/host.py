"""What the host has, and what else it was doing while the clock ran."""

import os
import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from searchgrade.locks import locked

IS_LINUX = platform.system() == "Linux"

# A fixed path, because TMPDIR differs between users and jobs. Only its lock matters: it stays empty.
_TIMING_LOCK = Path("/tmp/searchgrade-timing.lock")


def usable_cpus() -> list[int]:
    return sorted(os.sched_getaffinity(0)) if IS_LINUX else list(range(os.cpu_count() or 1))


def memory_bytes() -> int:
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def describe_host() -> dict[str, str | int]:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) if IS_LINUX else None
    return {
        "name": platform.node(),
        "kernel": f"{platform.system()} {platform.release()}",
        "cpu": model[1] if model else platform.machine(),
        "cpus": len(usable_cpus()),
        "memory_bytes": memory_bytes(),
    }


def sandbox_cpus(count: int) -> list[int]:
    return usable_cpus()[-count:]  # the first CPU takes most interrupts


@contextmanager
def keeping_off(cpus: list[int]) -> Iterator[None]:
    """Keep this thread off the sandbox's CPUs, if there are others, so that the clock never queues."""
    before = usable_cpus()
    others = set(before) - set(cpus)
    if not (IS_LINUX and others):
        yield
        return
    os.sched_setaffinity(0, others)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


@contextmanager
def timing_lock() -> Iterator[None]:
    """Only one timed job runs on a host at a time, whoever started it."""
    with suppress(FileExistsError):
        _TIMING_LOCK.touch(exist_ok=False)
        _TIMING_LOCK.chmod(0o444)
    with locked(_TIMING_LOCK, "another timed job on this host"):
        yield
