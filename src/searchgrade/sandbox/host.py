"""What the host has, and what else it was doing while the clock ran."""

import functools
import os
import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

IS_LINUX = platform.system() == "Linux"
_DEVICES = Path("/sys/devices")

_outside_slot: ContextVar[list[int] | None] = ContextVar("outside_slot", default=None)


def read_kernel_file(path: str | Path) -> str:
    """Return the text of a file in /proc or /sys. This is done around every call, and `open` takes longer."""
    descriptor, text = os.open(path, os.O_RDONLY), b""
    try:
        while block := os.read(descriptor, 1 << 16):
            text += block
    finally:
        os.close(descriptor)
    return text.decode(errors="replace")


def usable_cpus() -> list[int]:
    return sorted(os.sched_getaffinity(0)) if IS_LINUX else list(range(os.cpu_count() or 1))


def host_cpus() -> list[int]:
    """Return the CPUs that gradings may use, also while this thread keeps to one slot of them."""
    return _outside_slot.get() or usable_cpus()


def memory_bytes() -> int:
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


@functools.cache
def _cpu_model() -> str:
    model = re.search(r"model name\s*: (.*)", read_kernel_file("/proc/cpuinfo")) if IS_LINUX else None
    return model[1] if model else platform.machine()


def describe_host() -> dict[str, str | int]:
    return {
        "name": platform.node(),
        "kernel": f"{platform.system()} {platform.release()}",
        "cpu": _cpu_model(),
        "cpus": len(host_cpus()),
        "memory_bytes": memory_bytes(),
    }


@functools.cache
def _speed_rank(cpu: int) -> tuple[bool, int]:
    """Return what orders CPUs from slow to fast, as Intel's hybrids and Arm's tell it."""
    efficient, capacity = _DEVICES / "cpu_atom/cpus", _DEVICES / f"system/cpu/cpu{cpu}/cpu_capacity"
    spans = re.findall(r"(\d+)-?(\d*)", efficient.read_text()) if efficient.exists() else []
    is_efficient = any(int(first) <= cpu <= int(last or first) for first, last in spans)
    return not is_efficient, int(capacity.read_text()) if capacity.exists() else 0


def sandbox_cpus(count: int) -> list[int]:
    """Return the fastest CPUs, and of equal ones the last, since the first takes most interrupts."""
    return sorted(sorted(usable_cpus(), key=_speed_rank)[-count:])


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
def confined_to(cpus: list[int]) -> Iterator[None]:
    """Keep this thread, and all that it starts, on these CPUs for a while."""
    token = _outside_slot.set(before := usable_cpus())
    os.sched_setaffinity(0, cpus)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)
        _outside_slot.reset(token)
