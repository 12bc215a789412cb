"""Choosing what confines a sandbox on this host: its CPUs, its cgroup, its namespaces and its filter."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from searchgrade.sandbox import bubblewrap, cgroups, host, syscalls
from searchgrade.sandbox.cgroups import Cgroup
from searchgrade.sandbox.job_step import JobStep, is_in_job, job_step
from searchgrade.sandbox.spec import Spec, Unenforceable

_GRADERS_BYTES = 2 << 30


@dataclass(frozen=True)
class Enclosure:
    cpus: list[int]
    memory_bytes: int
    cgroup: Cgroup | None
    job_step: JobStep | None
    """If there is one, the cgroup is its own, and only Slurm may change that."""
    namespaces: bool
    syscall_filter: bytes | None
    missing: list[str]
    """Why limits are absent. Always empty unless the policy is `unenforced`."""

    @property
    def own_cgroup(self) -> Cgroup | None:
        return None if self.job_step else self.cgroup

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


def memory_to_ask_for(sandbox_bytes: int) -> int:
    """Return what a scheduler's job needs, to give a sandbox this much beside the grader."""
    return sandbox_bytes * 10 // 9 + _GRADERS_BYTES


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
    memory_bytes = min(spec.memory_bytes, memory_to_give(spec.policy.cgroup_parent))
    cgroup, step = attempt(lambda: limit_memory(spec, memory_bytes, stack)) or (None, None)
    if cgroup and spec.evicts_loaded_pages:
        stack.callback((step or cgroup).evict_pages)
    return Enclosure(
        host.sandbox_cpus(spec.cpus), memory_bytes, cgroup, step, namespaces, syscall_filter, missing
    )


def limit_memory(spec: Spec, memory_bytes: int, stack: ExitStack) -> tuple[Cgroup, JobStep | None]:
    parent = spec.policy.cgroup_parent
    own = cgroups.new_cgroup(parent, memory_bytes, spec.max_processes)
    if parent or not is_in_job():
        return stack.enter_context(own), None
    # A step comes first, since a kill for memory in a cgroup beneath the job's would fail the job.
    try:
        step = stack.enter_context(job_step(memory_bytes))
    except Unenforceable:
        with suppress(Unenforceable):
            return stack.enter_context(own), None
        raise
    return step.cgroup, step
