"""A running sandbox, and the clock around each call in it."""

import functools
import math
import os
import select
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import IO, Any

from searchgrade.errors import GradingError
from searchgrade.sandbox import contention, host, launcher
from searchgrade.sandbox.contention import CpuSeconds
from searchgrade.sandbox.deadline import Deadline, SmallHostDeadline
from searchgrade.sandbox.enclosure import Enclosure, enclose
from searchgrade.sandbox.spec import Call, Ending, Spec
from searchgrade.sandbox.startup import Running, start
from searchgrade.sandbox.temporary_folders import scratch_folder

_TRIAL_SECONDS = 120
_STOP_SECONDS = 20
"""How long the launcher gets to answer. The submission may have starved it."""
_FREE_BETWEEN_CALLS_SECONDS = 0.005
"""Covers the launcher's own work, and the tick by which the kernel's count of CPU time can lag."""
_FREE_AFTER_A_KILL_SECONDS = 0.1
_HOG_SHARE = 0.4
"""A sandbox that holds this much of the host's memory is itself to blame if the host runs out."""
_tried: set[object] = set()
"""The kinds of sandbox in which this process has seen Python run."""


class _Starting:
    """A sandbox whose launcher has been started. Closing `stack` removes it."""

    def __init__(self, spec: Spec) -> None:
        with ExitStack() as stack:
            self.spec, self.enclosure = spec, enclose(spec, stack)
            self.scratch = stack.enter_context(scratch_folder(is_small=self.enclosure.namespaces))
            self.wait = functools.cache(
                start(spec, self.enclosure, self.scratch, stack.enter_context(ExitStack()))
            )
            self.stack = stack.pop_all()


_ahead: ContextVar[list[_Starting] | None] = ContextVar("ahead", default=None)


@contextmanager
def starting_ahead() -> Iterator[None]:
    """Let `start_ahead` take effect, and afterwards remove the sandboxes that it started in vain."""
    token = _ahead.set(waiting := list[_Starting]())
    try:
        yield
    finally:
        _ahead.reset(token)
        for unused in waiting:
            unused.stack.close()


def start_ahead(*specs: Spec) -> None:
    """Start the sandboxes that the next calls of `open_sandbox` will ask for, unless the first is waiting.

    Much of a start is spent waiting for the kernel, and sandboxes that start together wait together.
    """
    waiting = _ahead.get()
    if waiting is None or specs[0].policy.unenforced or (waiting and waiting[0].spec == specs[0]):
        return  # `bare_tree` has one name for all
    while waiting:
        waiting.pop().stack.close()
    for spec in specs:
        waiting.append(_Starting(spec))


@contextmanager
def open_sandbox(spec: Spec) -> Iterator[Sandbox]:
    waiting = _ahead.get() or []
    starting = waiting.pop(0) if waiting and waiting[0].spec == spec else _Starting(spec)
    with starting.stack:
        enclosure, running = starting.enclosure, starting.wait()
        for other in waiting:
            other.wait()  # or it could still be at work during a timed call
        keeping_off = starting.stack.enter_context(ExitStack())
        keeping_off.enter_context(host.keeping_off(enclosure.cpus))
        sandbox = Sandbox(spec, enclosure, running, starting.scratch, keeping_off.close)
        conditions = (spec.policy.interpreter, spec.single_process, spec.may_run_memory, enclosure.namespaces)
        if (tried := (conditions, *spec.environment.items())) not in _tried:
            _try_python(sandbox)
            _tried.add(tried)
        yield sandbox


def _try_python(sandbox: Sandbox) -> None:
    """Raise GradingError unless Python runs in the sandbox.

    Once the submission has run, a broken sandbox could not be told from one that it broke.
    """
    trial = sandbox.call(["python", "-I", "-S", "-c", ""], _TRIAL_SECONDS)
    if not trial.succeeded:
        complaint = trial.stderr.decode(errors="replace") or trial.ending
        raise GradingError(f"Python does not run in the sandbox. Check the `python` setting.\n{complaint}")


class Sandbox:
    """Processes that a call leaves running live on until `stop`."""

    def __init__(
        self, spec: Spec, enclosure: Enclosure, running: Running, scratch: Path, free_cpus: Callable[[], None]
    ) -> None:
        self.spec = spec
        self.limits = running.limits
        self._enclosure = enclosure
        self._running = running
        self._scratch = scratch
        self._free_cpus = free_cpus
        self._lost = False
        self._own_pids = enclosure.cgroup.pids() if enclosure.cgroup else set()
        self._clock_has_own_cpu = not set(host.usable_cpus()) & set(enclosure.cpus)
        self._free_until_cpu_seconds = math.inf
        self._owed_seconds = 0.0
        self._counts_cpu = bool(enclosure.cgroup and enclosure.cgroup.cpu_seconds() is not None)
        self._earlier_oom_kills = enclosure.cgroup.oom_kills() if enclosure.cgroup else 0
        self._logs = {log.descriptor: log for log in (running.stdout, running.stderr)}
        self._poll = select.poll()
        watched = [running.watch.listener] if running.watch else []
        for descriptor in (running.channel.fileno(), *self._logs, *watched):
            self._poll.register(descriptor, select.POLLIN)

    @property
    def memory_bytes(self) -> int:
        return self._enclosure.memory_bytes

    def folder(self, mount: str) -> Path:
        """Return a path at which the grader sees a tmpfs. All that lies beneath it is untrusted."""
        if self._enclosure.namespaces:
            return Path(f"/proc/self/fd/{self._running.mounts[mount]}")
        return Path(self._running.translate(mount))

    def stop(self, meanwhile: Callable[[], object] | None = None) -> None:
        """End every process. The tmpfs mounts stay readable.

        That can take the kernel 40 ms. `meanwhile` is work to fill them with, which must be safe to omit.
        """
        self._lost = True
        self._free_cpus()
        self._running.stop(meanwhile or (lambda: None))

    def ran_out_of_memory(self) -> bool:
        """Say whether a process was killed for memory.

        Raises if the host ran out because of what others hold.
        """
        cgroup = self._enclosure.cgroup
        if not cgroup or cgroup.oom_kills() == self._earlier_oom_kills:
            return False
        if not cgroup.reached_limit() and cgroup.peak_memory_bytes() < _HOG_SHARE * host.memory_bytes():
            raise GradingError(
                f"The host ran out of memory before the submission had its {self.memory_bytes:,} bytes, "
                "so there is no measurement. Free some memory, and run the command again."
            )
        return True

    def has_processes(self, after_seconds: float) -> bool:
        """Say whether anything still runs once this time has passed."""
        deadline = time.monotonic() + after_seconds
        while report := self._ask({"anyone_left": True}):
            if not report["left_processes"]:
                return False
            if time.monotonic() > deadline:
                break
            time.sleep(0.02)
        return True

    def call(
        self,
        command: Sequence[str],
        timeout_seconds: float,
        *,
        inbox: tuple[str, Mapping[str, bytes]] | None = None,
        stdin: IO[bytes] | None = None,
        at_start: Callable[[], None] | None = None,
        at_exit: Callable[[], None] | None = None,
        time_at_exit: bool = False,
        cut_after_seconds: float = math.inf,
    ) -> Call:
        """Run a command and time it.

        `inbox` is a folder's name and files, which appear in INBOX only once the clock runs. `at_start` is
        called on the clock, before the command. `at_exit` is called the moment that the command exits. Its
        time counts with `time_at_exit`, and whenever the command left processes that could use it.

        CPU time that such processes used since the last call counts too, so nothing is done off the clock.
        """
        running, cgroup, cpus = self._running, self._enclosure.cgroup, self._enclosure.cpus
        staged = self._stage(*inbox) if inbox else None
        host_before, waited_before = CpuSeconds.since_boot(cpus), contention.waited_seconds()
        request = {"command": [running.translate(word) for word in command]}
        ready = self._ask(request, [stdin.fileno()] if stdin else None)
        cpu_before = self._cpu_seconds()
        self._owed_seconds += max(0.0, cpu_before - self._free_until_cpu_seconds)
        charged = min(self._owed_seconds, timeout_seconds)
        self._owed_seconds -= charged

        started = time.monotonic() - charged
        may_cut = cut_after_seconds < timeout_seconds
        deadline = (
            Deadline(started + cut_after_seconds) if may_cut else self._deadline(started + timeout_seconds)
        )
        if at_start:
            at_start()
        if staged:
            os.rename(*staged)
        ending = self._go_and_wait(deadline) if ready else Ending.SANDBOX_LOST
        seconds = time.monotonic() - started
        if ending is Ending.EXITED and at_exit:
            at_exit()
        seconds_with_at_exit = time.monotonic() - started
        cpu_after, exited = self._cpu_seconds(), ending is Ending.EXITED
        held_back_seconds = math.inf
        if ending is Ending.TIMEOUT and cgroup:
            held_back_seconds = contention.held_back_seconds(cgroup.pids(), self._own_pids)

        report = (self._receive() if exited else self._ask({"stop": True})) or {}
        if exited:
            seconds = seconds_with_at_exit if time_at_exit or report.get("left_processes") else seconds
            late = started + seconds > deadline.at
            ending = Ending.TIMEOUT if late else ending if report else Ending.SANDBOX_LOST
        if may_cut and ending is Ending.TIMEOUT:
            ending = Ending.CUT_SHORT
        free = _FREE_BETWEEN_CALLS_SECONDS if exited and self._counts_cpu else _FREE_AFTER_A_KILL_SECONDS
        self._free_until_cpu_seconds = cpu_after + free if report.get("left_processes") else math.inf
        on_host = CpuSeconds.since_boot(cpus) - host_before
        # The cgroup's count has a service's work in it too.
        cpu_seconds = cpu_after - cpu_before if self._counts_cpu else report.get("cpu_seconds", 0.0)
        if staged and inbox:
            for file in inbox[1]:
                os.unlink(f"{staged[1]}/{file}")
            os.rmdir(staged[1])
        stderr = running.stderr.take()
        if cause := report.get("not_started"):
            stderr += f"{command[0]} could not be started: {cause}. Check its #! line.\n".encode()
        return Call(
            command=tuple(command),
            ending=Ending.OUT_OF_MEMORY if self.ran_out_of_memory() else ending,
            exit_code=report.get("exit_code"),
            seconds=seconds,
            cpu_seconds=cpu_seconds,
            peak_memory_bytes=cgroup.peak_memory_bytes() if cgroup else report.get("peak_rss_bytes", 0),
            peak_rss_bytes=report.get("peak_rss_bytes", 0),
            load=os.getloadavg()[0],
            steal_seconds=on_host.steal,
            foreign_cpu_seconds=on_host.busy - cpu_seconds,
            clock_wait_seconds=contention.waited_seconds() - waited_before
            if self._clock_has_own_cpu
            else 0.0,
            held_back_seconds=held_back_seconds,
            left_processes=report.get("left_processes", False),
            refused_thread=bool(running.watch and running.watch.refused_thread),
            stdout=running.stdout.take(),
            stderr=stderr,
        )

    def _cpu_seconds(self) -> float:
        """Return the sandbox's CPU time so far. If the host does not count it, wall time stands in."""
        counted = self._enclosure.cgroup.cpu_seconds() if self._enclosure.cgroup else None
        return time.monotonic() if counted is None else counted

    def _deadline(self, at: float) -> Deadline:
        cpus = len(self._enclosure.cpus)
        if cpus < self.spec.cpus and self._counts_cpu:
            return SmallHostDeadline(at, cpus, self.spec.cpus, self._cpu_seconds)
        return Deadline(at)

    def _stage(self, name: str, files: Mapping[str, bytes]) -> tuple[str, str]:
        """Write the files out of the sandbox's sight. Returns their folder, and its place in the inbox."""
        os.mkdir(folder := f"{self._scratch}/staged")
        os.chmod(folder, 0o755)
        for file, content in files.items():
            with open(f"{folder}/{file}", "wb") as target:
                os.fchmod(target.fileno(), 0o644)
                target.write(content)
        return folder, f"{self._scratch}/inbox/{name}"

    def _ask(self, request: dict[str, Any], descriptors: list[int] | None = None) -> dict[str, Any] | None:
        """Return the launcher's answer. A launcher that gives none is ended, with its sandbox."""
        if self._lost:
            return None
        with suppress(ConnectionError):
            launcher.send(self._running.channel, request, descriptors)
        if self._wait(Deadline(time.monotonic() + _STOP_SECONDS), patient=True) is Ending.EXITED:
            return self._receive()
        self.stop()
        return None

    def _receive(self) -> dict[str, Any] | None:
        report, _ = launcher.receive(self._running.channel)
        self._lost |= report is None
        return report

    def _go_and_wait(self, deadline: Deadline) -> Ending:
        try:
            self._running.channel.send(b"!")
        except ConnectionError:
            return Ending.SANDBOX_LOST
        return self._wait(deadline)

    def _wait(self, deadline: Deadline, patient: bool = False) -> Ending:
        """Wait, and return EXITED once the launcher has something to say.

        Unless `patient`, a broken rule ends the wait.
        """
        channel, watch = self._running.channel.fileno(), self._running.watch
        while (remaining := deadline.seconds_to_wait()) > 0:
            events = dict(self._poll.poll(min(remaining, 3600) * 1000))
            if channel in events:
                return Ending.EXITED
            for descriptor, event in events.items():
                if descriptor in self._logs:
                    if not self._logs[descriptor].read():
                        self._poll.unregister(descriptor)
                elif watch and event & select.POLLIN:
                    watch.answer()
            if not patient and watch and watch.saw_workers:
                return Ending.WORKER_PROCESS
            if not patient and sum(log.total_bytes for log in self._logs.values()) > self.spec.log_bytes:
                return Ending.LOG_LIMIT
        return Ending.TIMEOUT
