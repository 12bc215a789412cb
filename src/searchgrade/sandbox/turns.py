"""Whose turn it is to be timed on this host: one job on all of it, or several on cores of their own."""

import fcntl
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from searchgrade.errors import GradingError
from searchgrade.sandbox import host
from searchgrade.store.locks import lock_file, locked
from searchgrade.terminal import tell

_WAITING_FOR = "another timed job on this host"
_POLL_SECONDS = 0.05


def _lock_file(kind: str) -> Path:
    """Return an empty file that any user can lock. Its path is fixed, since TMPDIR differs between jobs."""
    return lock_file(Path(f"/tmp/searchgrade-timing{kind}.lock"))


def _core_of(cpu: int) -> str:
    """Return a name that the hyperthreads of one physical core share."""
    with suppress(OSError):
        return host.read_kernel_file(
            f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list"
        ).strip()
    return str(cpu)


def slot_cpus(slots: int) -> list[list[int]]:
    """Return the CPUs of each slot. All get as many, and no two share a physical core."""
    if slots == 1:
        return [host.host_cpus()]
    by_core: dict[str, list[int]] = {}
    for cpu in host.host_cpus():
        by_core.setdefault(_core_of(cpu), []).append(cpu)
    cores = list(by_core.values())
    if not (each := len(cores) // slots):
        raise GradingError(
            f"`slots` is {slots}, but each slot needs a physical core and this host gives {len(cores)}."
        )
    groups = [[cpu for core in cores[at * each : (at + 1) * each] for cpu in core] for at in range(slots)]
    return [cpus[: min(map(len, groups))] for cpus in groups]


def _take(cpus: Sequence[int]) -> ExitStack | None:
    """Lock these CPUs' cores until the returned stack is closed, or return None if one is in use."""
    with suppress(BlockingIOError), ExitStack() as stack:
        for core in {_core_of(cpu) for cpu in cpus}:
            fcntl.flock(stack.enter_context(_lock_file(f"-{core}").open()), fcntl.LOCK_EX | fcntl.LOCK_NB)
        return stack.pop_all()
    return None


def _wait_for_slot(slots: Sequence[list[int]], stack: ExitStack) -> list[int]:
    has_waited = False
    while True:
        for cpus in reversed(slots):
            if taken := _take(cpus):
                stack.enter_context(taken)
                return cpus
        if not has_waited:
            tell(f"Waiting for {_WAITING_FOR} ...")
        has_waited = True
        time.sleep(_POLL_SECONDS)


@contextmanager
def timing_lock(slots: int = 1) -> Iterator[None]:
    """Wait for the whole host or for one of several slots, whoever started the other jobs, and hold it.

    In a slot, this process and its sandboxes keep to the slot's CPUs.
    """
    with ExitStack() as stack:
        # Whoever waits holds the queue, or jobs in slots could keep out forever one that needs the host.
        with locked(_lock_file("-queue"), _WAITING_FOR):
            stack.enter_context(locked(_lock_file(""), _WAITING_FOR, shared=slots > 1))
            if slots > 1:
                stack.enter_context(host.confined_to(_wait_for_slot(slot_cpus(slots), stack)))
        yield
