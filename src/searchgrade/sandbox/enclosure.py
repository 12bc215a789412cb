"""Choosing what confines a sandbox on this host: its CPUs, its cgroup, its namespaces and its filter."""

import os
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from searchgrade.sandbox import bubblewrap, cgroups, hierarchy, host, syscalls
from searchgrade.sandbox.cgroups import Cgroup
from searchgrade.sandbox.spec import Spec, Unenforceable


@dataclass(frozen=True)
class Enclosure:
    cpus: list[int]
    memory_bytes: int
    own_cgroup: Cgroup | None
    scheduler_cgroup: Cgroup | None
    namespaces: bool
    syscall_filter: bytes | None
    missing: list[str]
    """Why limits are absent. Always empty unless the policy is `unenforced`."""

    @property
    def cgroup(self) -> Cgroup | None:
        return self.own_cgroup or self.scheduler_cgroup

    def read_back(self) -> dict[str, Any]:
        """Return the limits of the cgroup, as the kernel gives them."""
        limits: dict[str, Any] = {}
        if cgroup := self.cgroup:
            swap = cgroup.file(cgroup.swap_file)
            limits["cgroup_version"] = cgroup.version
            limits["memory_bytes"] = cgroup.memory_limit_bytes()
            limits["memory_limited_by"] = "searchgrade" if self.own_cgroup else "slurm"
            limits[cgroup.swap_file] = swap.read_text().strip() if swap.exists() else "the host has no swap"
        if self.own_cgroup:
            limits["max_processes"] = int(self.own_cgroup.file("pids.max").read_text())
        return limits | ({"unenforced": self.missing} if self.missing else {})


def memory_to_give(cgroup_parent: Path | None) -> int:
    """Return the most that a sandbox can have here. A tenth is kept, so that our limit is met first."""
    around = cgroups.enclosing_limit(cgroup_parent)
    return min(host.memory_bytes(), around.memory_limit_bytes() if around else host.memory_bytes()) * 9 // 10


def enclose(spec: Spec, stack: ExitStack) -> Enclosure:
    missing: list[str] = []

    def attempt[T](step: Callable[[], T]) -> T | None:
        try:
            return step()
        except Unenforceable as obstacle:
            if not spec.policy.unenforced:
                raise
            missing.append(obstacle.cause)
            return None

    namespaces = attempt(bubblewrap.require_bubblewrap) is not None
    syscall_filter = attempt(lambda: syscalls.compile_filter(spec)) if namespaces else None
    around = cgroups.enclosing_limit(spec.policy.cgroup_parent)
    memory_bytes = min(spec.memory_bytes, memory_to_give(spec.policy.cgroup_parent))
    own, scheduler = attempt(lambda: _limit_memory(spec, memory_bytes, around, stack)) or (None, None)
    cpus = host.sandbox_cpus(spec.cpus)
    if own and spec.evicts_loaded_pages:
        stack.callback(own.evict_pages)
    if scheduler:
        memory_bytes = scheduler.memory_limit_bytes()
    return Enclosure(cpus, memory_bytes, own, scheduler, namespaces, syscall_filter, missing)


def _limit_memory(
    spec: Spec, memory_bytes: int, around: Cgroup | None, stack: ExitStack
) -> tuple[Cgroup | None, Cgroup | None]:
    try:
        cgroup = cgroups.new_cgroup(spec.policy.cgroup_parent, memory_bytes, spec.max_processes)
        return stack.enter_context(cgroup), None
    except Unenforceable as obstacle:
        if "SLURM_JOB_ID" not in os.environ:
            raise
        if not spec.scheduler_may_limit:
            raise Unenforceable(
                "This task needs a memory cgroup of its own, and this Slurm node has none to give. The job's "
                f"limit cannot stand in, since the grader's memory counts against it. {obstacle.cause}",
                hierarchy.ADMIN_FIX,
            ) from obstacle
        if not (around and around.memory_limit_bytes() <= spec.memory_bytes and _cannot_swap(around)):
            raise Unenforceable(
                f"This Slurm job has no limit of {spec.memory_bytes:,} bytes or less without swap, and no "
                f"cgroup of our own can be made. {obstacle.cause}",
                "set ConstrainRAMSpace=yes and ConstrainSwapSpace=yes in the cluster's cgroup.conf.",
            ) from obstacle
        return None, around


def _cannot_swap(cgroup: Cgroup) -> bool:
    swap = cgroup.file(cgroup.swap_file)
    none = str(cgroup.swap_limit_for(cgroup.memory_limit_bytes()))
    return not hierarchy.has_swap() or (swap.exists() and swap.read_text().strip() == none)
