"""One interface to a memory and process cgroup, with back ends for cgroup v1 and v2."""

import os
import signal
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from searchgrade.errors import GradingError
from searchgrade.sandbox import hierarchy
from searchgrade.sandbox.host import read_kernel_file
from searchgrade.sandbox.spec import Unenforceable
from searchgrade.sandbox.temporary_folders import temporary_folder

_DRAIN_SECONDS = 60
_EVICTIONS = 5


@dataclass(frozen=True)
class Cgroup(ABC):
    folders: dict[str, Path]
    """By controller. On v2 they are all the same folder. If the processes lie deeper, that is `leaf`."""

    version: ClassVar[int]
    limit_file: ClassVar[str]
    swap_file: ClassVar[str]
    usage_file: ClassVar[str]
    peak_file: ClassVar[str]
    events_file: ClassVar[str]
    entry_file: ClassVar[str]
    reclaim_file: ClassVar[str]
    """Writing 0 to it makes the kernel reclaim all that it can."""

    @abstractmethod
    def swap_limit_for(self, memory_bytes: int) -> int:
        """Return the value of `swap_file` that allows no swap."""

    @abstractmethod
    def reached_limit(self) -> bool: ...

    @abstractmethod
    def cpu_seconds(self) -> float | None: ...

    def file(self, name: str) -> Path:
        return self.folders[name.split(".")[0]] / name

    def read(self, name: str) -> str:
        return read_kernel_file(f"{self.folders[name.split('.')[0]]}/{name}")

    def counters(self, name: str) -> dict[str, int]:
        return {key: int(value) for key, value in map(str.split, self.read(name).splitlines())}

    def memory_limit_bytes(self) -> int:
        return int(self.read(self.limit_file))

    def peak_memory_bytes(self) -> int:
        try:
            return int(self.read(self.peak_file))
        except FileNotFoundError:  # v2 before Linux 5.19
            return int(self.read(self.usage_file))

    def oom_kills(self) -> int:
        return self.counters(self.events_file)["oom_kill"]

    def pids(self) -> set[int]:
        return _pids_in(self.folders.get("leaf", self.folders["memory"]))

    def cached_bytes(self) -> int:
        counters = self.counters("memory.stat")  # in which only v1's totals count the children
        return sum(counters.get(f"total_{name}", counters[name]) for name in ("active_file", "inactive_file"))

    def can_swap(self) -> bool:
        swap, none = self.file(self.swap_file), str(self.swap_limit_for(self.memory_limit_bytes()))
        return hierarchy.has_swap() and not (swap.exists() and swap.read_text().strip() == none)

    def evict_pages(self) -> None:
        """Take what this cgroup loaded out of the page cache. What others loaded stays."""
        for _ in range(_EVICTIONS):
            self.file(self.reclaim_file).write_text("0")
            if not self.cached_bytes():
                return
            time.sleep(0.005)  # a page stays while it is being read from the disk

    @property
    def entry_files(self) -> list[Path]:
        """Return the files to which a process with one thread writes 0 to join this cgroup."""
        return [folder / self.entry_file for folder in set(self.folders.values())]

    def restrict(self, memory_bytes: int, max_processes: int) -> None:
        memory_bytes -= memory_bytes % os.sysconf("SC_PAGE_SIZE")
        self._set(self.limit_file, memory_bytes)
        self._set("pids.max", max_processes)
        if self.file(self.swap_file).exists():
            self._set(self.swap_file, self.swap_limit_for(memory_bytes))
        elif hierarchy.has_swap():
            raise Unenforceable(
                "This host has swap, and its kernel does not account for swap in cgroups.",
                "turn swap off (sudo swapoff -a), or boot with swapaccount=1.",
            )

    def _set(self, name: str, value: int) -> None:
        self.file(name).write_text(str(value))
        if (actual := self.read(name).strip()) != str(value):
            raise Unenforceable(f"{name} reads {actual} after {value} was written.", hierarchy.ADMIN_FIX)


class CgroupV1(Cgroup):
    version = 1
    limit_file = "memory.limit_in_bytes"
    swap_file = "memory.memsw.limit_in_bytes"
    usage_file = "memory.usage_in_bytes"
    peak_file = "memory.max_usage_in_bytes"
    events_file = "memory.oom_control"
    entry_file = "tasks"  # a thread that moves itself need not wait 15 ms for a lock on all processes
    reclaim_file = "memory.force_empty"

    def swap_limit_for(self, memory_bytes: int) -> int:
        return memory_bytes  # this limit is on memory and swap together

    def restrict(self, memory_bytes: int, max_processes: int) -> None:
        super().restrict(memory_bytes, max_processes)
        self._set("memory.swappiness", 0)
        self.file(self.events_file).write_text("0")  # a parent that disabled the OOM killer hands that down
        # v1 counts the buffers of TCP and UDP apart, and only once they have a limit of their own.
        if (sockets := self.file("memory.kmem.tcp.limit_in_bytes")).exists():
            sockets.write_text(str(memory_bytes // 64))

    def oom_kills(self) -> int:
        leaf = self.folders.get("leaf")  # v1 counts a kill only where the process was
        return CgroupV1({"memory": leaf}).oom_kills() if leaf else super().oom_kills()

    def reached_limit(self) -> bool:
        return self.peak_memory_bytes() >= 0.95 * self.memory_limit_bytes()

    def cpu_seconds(self) -> float | None:
        return int(self.read("cpuacct.usage")) / 1e9 if "cpuacct" in self.folders else None


class CgroupV2(Cgroup):
    version = 2
    limit_file = "memory.max"
    swap_file = "memory.swap.max"
    usage_file = "memory.current"
    peak_file = "memory.peak"
    events_file = "memory.events"
    entry_file = "cgroup.procs"
    reclaim_file = "memory.high"

    def swap_limit_for(self, memory_bytes: int) -> int:
        return 0

    def reached_limit(self) -> bool:
        return self.counters(self.events_file)["oom"] > 0

    def cpu_seconds(self) -> float | None:
        return self.counters("cpu.stat")["usage_usec"] / 1e6 if "cpu" in self.folders else None


def _back_end() -> type[Cgroup]:
    return CgroupV1 if "memory" in hierarchy.own_folders() else CgroupV2


@contextmanager
def new_cgroup(parent: Path | None, memory_bytes: int, max_processes: int) -> Iterator[Cgroup]:
    with ExitStack() as stack:
        try:
            parents = stack.enter_context(hierarchy.parents(parent))
            made = {
                folder: stack.enter_context(temporary_folder(folder, remove))
                for folder in {*parents.values()}
            }
            cgroup = _back_end()({controller: made[folder] for controller, folder in parents.items()})
            cgroup.restrict(memory_bytes, max_processes)
        except OSError as error:
            raise hierarchy.explain(error) from error
        yield cgroup


def enclosing_limit(parent: Path | None) -> Cgroup | None:
    """Return the cgroup with the tightest memory limit around the place where ours would go."""
    back_end = _back_end()
    own = hierarchy.own_folders()
    start = parent or own.get("memory") or own.get(hierarchy.UNIFIED)
    limited = []
    for folder in [start, *start.parents] if start else []:
        cgroup = back_end({"memory": folder})
        with suppress(OSError, ValueError):  # not a cgroup, or "max"
            limited.append((cgroup.memory_limit_bytes(), len(folder.parts), cgroup))
    return min(limited)[2] if limited else None


def _pids_in(folder: Path) -> set[int]:
    return set(map(int, (folder / "cgroup.procs").read_text().split()))


def send_kills(folder: Path, spare: int | None = None) -> bool:
    """Send SIGKILL to a cgroup's processes, and say whether there were any."""
    pids = _pids_in(folder) - {spare}
    for pid in filter(None, pids):  # 0 stands for a process in another namespace
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    return bool(pids)


def kill_all(folder: Path, spare: int | None = None) -> None:
    deadline = time.monotonic() + _DRAIN_SECONDS
    while send_kills(folder, spare):
        if time.monotonic() > deadline:
            raise GradingError(f"Processes in {folder} outlive SIGKILL. Look for a stuck disk or driver.")
        time.sleep(0.0002)


def remove(folder: Path) -> None:
    kill_all(folder)
    # A process leaves cgroup.procs a moment before its last thread stops counting against the cgroup.
    for _ in range(5000):
        with suppress(OSError):
            return folder.rmdir()
        time.sleep(0.001)
    folder.rmdir()
