"""A running sandbox, and the clock around each call in it."""

import os
import select
import shutil
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from searchgrade.errors import GradingError
from searchgrade.sandbox import host, launcher
from searchgrade.sandbox.enclosure import Enclosure, enclose
from searchgrade.sandbox.owned import scratch_folder
from searchgrade.sandbox.spec import Call, Ending, Spec
from searchgrade.sandbox.startup import Running, start

_TRIAL_SECONDS = 120
_STOP_SECONDS = 20
"""How long the launcher gets to answer. The submission may have starved it."""


@contextmanager
def open_sandbox(spec: Spec) -> Iterator["Sandbox"]:
    with ExitStack() as stack:
        enclosure = enclose(spec, stack)
        scratch = stack.enter_context(scratch_folder())
        running = start(spec, enclosure, scratch, stack)
        stack.enter_context(host.keeping_off(enclosure.cpus))
        sandbox = Sandbox(spec, enclosure, running, scratch)
        # Once the submission has run, a broken sandbox could not be told from one that it broke.
        trial = sandbox.call(["python", "-I", "-S", "-c", ""], _TRIAL_SECONDS)
        if not trial.succeeded:
            complaint = trial.stderr.decode(errors="replace") or trial.ending
            raise GradingError(
                f"Python does not run in the sandbox. Check the `python` setting.\n{complaint}"
            )
        yield sandbox


class Sandbox:
    """Processes that a call leaves running live on until `stop`."""

    def __init__(self, spec: Spec, enclosure: Enclosure, running: Running, scratch: Path) -> None:
        self.spec = spec
        self.limits = running.limits
        self._enclosure = enclosure
        self._running = running
        self._scratch = scratch
        self._lost = False
        self._earlier_oom_kills = enclosure.cgroup.oom_kills() if enclosure.cgroup else 0
        self._logs = {log.descriptor: log for log in (running.stdout, running.stderr)}
        self._poll = select.poll()
        watched = [running.watch.listener] if running.watch else []
        for descriptor in (running.channel.fileno(), *self._logs, *watched):
            self._poll.register(descriptor, select.POLLIN)

    @property
    def cpus(self) -> int:
        return len(self._enclosure.cpus)

    def folder(self, mount: str) -> Path:
        """A path at which the grader sees a tmpfs. All that lies beneath it is untrusted."""
        if self._enclosure.namespaces:
            return Path(f"/proc/self/fd/{self._running.mounts[mount]}")
        return Path(self._running.translate(mount))

    def stop(self) -> None:
        """End every process. The tmpfs mounts stay readable."""
        self._lost = True
        self._running.stop()

    def ran_out_of_memory(self) -> bool:
        """Raises if the fault is the host's, which had less memory to give than was asked for."""
        cgroup = self._enclosure.cgroup
        if not cgroup or cgroup.oom_kills() == self._earlier_oom_kills:
            return False
        if self._enclosure.memory_bytes < self.spec.memory_bytes or not cgroup.reached_limit():
            raise GradingError(
                f"The host ran out of memory before the submission had its {self.spec.memory_bytes:,} bytes, "
                "so there is no measurement. Use a host with more free memory, or lower `memory_bytes`."
            )
        return True

    def has_processes(self, after_seconds: float) -> bool:
        """Whether anything still runs once this time has passed."""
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
        at_exit: Callable[[], None] | None = None,
        time_at_exit: bool = False,
    ) -> Call:
        """Run a command and time it.

        `inbox` is a folder's name and files, which appear in INBOX only once the clock runs. `at_exit` is
        called the moment that the command exits. Its time counts with `time_at_exit`, and whenever the
        command left processes that could use it.
        """
        running, cgroup = self._running, self._enclosure.cgroup
        staged = self._stage(*inbox) if inbox else None
        cpu_before = cgroup.cpu_seconds() if cgroup else None
        busy_before, steal_before = host.busy_and_steal_seconds(self._enclosure.cpus)
        request = {"command": [running.translate(word) for word in command]}
        ready = self._ask(request, [stdin.fileno()] if stdin else None)

        started = time.monotonic()
        if staged:
            os.rename(*staged)
        ending = self._go_and_wait(started + timeout_seconds) if ready else Ending.SANDBOX_LOST
        seconds = time.monotonic() - started
        if ending is Ending.EXITED and at_exit:
            at_exit()
        seconds_with_at_exit = time.monotonic() - started

        report = (self._receive() if ending is Ending.EXITED else self._ask({"stop": True})) or {}
        if ending is Ending.EXITED:
            seconds = seconds_with_at_exit if time_at_exit or report.get("left_processes") else seconds
            ending = (
                Ending.TIMEOUT if seconds > timeout_seconds else ending if report else Ending.SANDBOX_LOST
            )
        busy, steal = host.busy_and_steal_seconds(self._enclosure.cpus)
        cpu_after = cgroup.cpu_seconds() if cgroup else None
        cpu_seconds = report.get("cpu_seconds", 0.0)
        if cpu_before is not None and cpu_after is not None:
            cpu_seconds = cpu_after - cpu_before  # counts a service's work too
        if staged:
            shutil.rmtree(staged[1])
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
            steal_seconds=steal - steal_before,
            foreign_cpu_seconds=busy - busy_before - cpu_seconds,
            left_processes=report.get("left_processes", False),
            refused_thread=bool(running.watch and running.watch.refused_thread),
            stdout=running.stdout.take(),
            stderr=stderr,
        )

    def _stage(self, name: str, files: Mapping[str, bytes]) -> tuple[Path, Path]:
        folder = self._scratch / "staged"
        folder.mkdir()
        folder.chmod(0o755)
        for file, content in files.items():
            (folder / file).write_bytes(content)
            (folder / file).chmod(0o644)
        return folder, self._scratch / "inbox" / name

    def _ask(self, request: dict[str, Any], descriptors: list[int] | None = None) -> dict[str, Any] | None:
        """The launcher's answer. A launcher that gives none is ended, with its sandbox."""
        if self._lost:
            return None
        with suppress(ConnectionError):
            launcher.send(self._running.channel, request, descriptors)
        if self._wait(time.monotonic() + _STOP_SECONDS, patient=True) is Ending.EXITED:
            return self._receive()
        self.stop()
        return None

    def _receive(self) -> dict[str, Any] | None:
        report, _ = launcher.receive(self._running.channel)
        self._lost |= report is None
        return report

    def _go_and_wait(self, deadline: float) -> Ending:
        try:
            self._running.channel.send(b"!")
        except ConnectionError:
            return Ending.SANDBOX_LOST
        return self._wait(deadline)

    def _wait(self, deadline: float, patient: bool = False) -> Ending:
        """EXITED once the launcher has something to say. Unless `patient`, a broken rule ends the wait."""
        channel, watch = self._running.channel.fileno(), self._running.watch
        while (remaining := deadline - time.monotonic()) > 0:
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
