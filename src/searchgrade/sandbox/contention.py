"""What else used a sandbox's CPUs while the clock ran.

The kernel samples each CPU at its ticks, and books its own threads to nobody. A submission can therefore make
the host look busy: by running just at the ticks, or by giving the kernel work. A `Witness` counts only what
no submission can cause.
"""

import os
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from searchgrade.sandbox import host

_TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
_KERNEL_THREAD = 0x00200000
_PROBE_SECONDS = 0.25


@dataclass(frozen=True)
class CpuSeconds:
    user: float
    busy: float
    """In processes, kernel threads included."""
    steal: float

    @classmethod
    def since_boot(cls, cpus: Iterable[int], *, of_the_others: bool = False) -> CpuSeconds:
        names, user, busy, steal = {f"cpu{cpu}" for cpu in cpus}, 0, 0, 0
        for line in (
            host.read_kernel_file("/proc/stat").partition("\nintr")[0].splitlines()[1:]
            if host.IS_LINUX
            else []
        ):
            name, *ticks = line.split(None, 9)
            if name.startswith("cpu") and (name in names) != of_the_others:
                user += int(ticks[0]) + int(ticks[1])
                busy += int(ticks[0]) + int(ticks[1]) + int(ticks[2])
                steal += int(ticks[7])
        return cls(user / _TICKS_PER_SECOND, busy / _TICKS_PER_SECOND, steal / _TICKS_PER_SECOND)

    def __sub__(self, earlier: CpuSeconds) -> CpuSeconds:
        return CpuSeconds(self.user - earlier.user, self.busy - earlier.busy, self.steal - earlier.steal)


def _status_fields(folder: str) -> list[str]:
    """Return the fields of a process's or thread's `stat`, from its state on."""
    return host.read_kernel_file(f"{folder}/stat").rpartition(")")[2].split()


def waited_seconds(thread: str = "/proc/thread-self") -> float:
    """Return how long a thread has stood in line for a CPU, or 0 if the kernel does not count that."""
    with suppress(OSError):
        return int(host.read_kernel_file(f"{thread}/schedstat").split()[1]) / 1e9
    return 0.0


def held_back_seconds(pids: Iterable[int], ours: set[int]) -> float:
    """Return the most that a busy host can have cost these processes. It is infinite unless all sleep."""
    total = 0.0
    for pid in pids:
        for thread in map(str, Path(f"/proc/{pid}/task").glob("*")):
            with suppress(OSError, IndexError):
                if _status_fields(thread)[0] in "RD":
                    return float("inf")
                total += 0 if pid in ours else waited_seconds(thread)
    return total


def _other_processes_seconds() -> float:
    """Return the CPU time of all programs but the grader. A child's passes to its parent when it ends."""
    ticks = 0
    for pid in os.listdir("/proc") if host.IS_LINUX else []:
        if pid.isdigit() and int(pid) != os.getpid():
            with suppress(OSError, IndexError):
                fields = _status_fields(f"/proc/{pid}")
                ticks += 0 if int(fields[6]) & _KERNEL_THREAD else sum(map(int, fields[11:15]))
    return ticks / _TICKS_PER_SECOND


class Witness:
    """Make one before a sandbox starts, and ask it once the sandbox is gone."""

    def __init__(self, cpus: list[int]) -> None:
        self._cpus = cpus
        self._before = self._look()

    def _look(self) -> tuple[float, float, float]:
        elsewhere = CpuSeconds.since_boot(self._cpus, of_the_others=True).busy
        grader_is_elsewhere = len(host.usable_cpus()) > len(self._cpus)
        return _other_processes_seconds(), elsewhere, time.process_time() if grader_is_elsewhere else 0.0

    def others_seconds(self) -> tuple[float, float]:
        """Return the CPU time of other programs: on the whole host, and what must have been on these CPUs."""
        others, elsewhere, grader = (now - then for now, then in zip(self._look(), self._before, strict=True))
        return max(0.0, others), max(0.0, others - max(0.0, elsewhere - grader))

    def busy_share_now(self) -> float:
        """Return how busy others keep these CPUs. Unlike `others_seconds`, this sees beyond a container."""
        before = CpuSeconds.since_boot(self._cpus)
        time.sleep(_PROBE_SECONDS)
        used = CpuSeconds.since_boot(self._cpus) - before
        # The kernel may still be tidying up after the sandbox, but that takes no time in user mode.
        return used.busy / (_PROBE_SECONDS * len(self._cpus)) if used.user > 0.015 else 0.0

    def steal_share_now(self) -> float:
        """Return how much the hypervisor withholds from a plain loop. An idle CPU would show nothing."""
        cpu = self._cpus[-1:]
        with host.keeping_off([other for other in host.usable_cpus() if other not in cpu]):
            before, end = CpuSeconds.since_boot(cpu), time.monotonic() + _PROBE_SECONDS
            while time.monotonic() < end:
                pass
            return (CpuSeconds.since_boot(cpu) - before).steal / _PROBE_SECONDS
