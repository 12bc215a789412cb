"""A running sandbox, and the clock around each call in it."""

import os
import select
import shutil
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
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
"""How long the launcher gets to confirm a kill. The submission may have starved it."""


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
        while self._send({"anyone_left": True}):
            report, _ = self._wait(time.monotonic() + _STOP_SECONDS)
            if report and not report["left_processes"]:
                return False
            if not report or time.monotonic() > deadline:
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
        at_exit: Callable[[bool], bool] | None = None,
    ) -> Call:
        """Run a command and time it.

        `inbox` is a folder's name and files, which appear in INBOX only once the clock runs. `at_exit` is
        called the moment that the command exits, with whether it left processes, and returns whether the
        time that it took itself counts.
        """
        running, cgroup = self._running, self._enclosure.cgroup
        request = {"command": [running.translate(word) for word in command]}
        staged = self._stage(*inbox) if inbox else None
        cpu_before = cgroup.cpu_seconds() if cgroup else None
        busy_before, steal_before = host.busy_and_steal_seconds(self._enclosure.cpus)

        started = time.monotonic()
        if staged:
            os.rename(*staged)
        sent = self._send(request, [stdin.fileno()] if stdin else None)
        report, ending = self._wait(started + timeout_seconds) if sent else (None, Ending.SANDBOX_LOST)
        seconds = time.monotonic() - started
        if report and at_exit and at_exit(report.get("left_processes", False)):
            seconds = time.monotonic() - started

        if report is None:
            report = self._kill_client()
        elif seconds > timeout_seconds:
            ending = Ending.TIMEOUT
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

    def _send(self, request: dict[str, Any], descriptors: list[int] | None = None) -> bool:
        if not self._lost:
            try:
                launcher.send(self._running.channel, request, descriptors)
            except ConnectionError:
                self._lost = True
        return not self._lost

    def _kill_client(self) -> dict[str, Any]:
        report = None
        if self._send({"stop": True}):
            report, _ = self._wait(time.monotonic() + _STOP_SECONDS, patient=True)
        if report is None:
            self.stop()
        return report or {}

    def _wait(self, deadline: float, patient: bool = False) -> tuple[dict[str, Any] | None, Ending]:
        """The launcher's next report, or why there is none. Unless `patient`, a broken rule ends the wait."""
        channel, watch = self._running.channel, self._running.watch
        while (remaining := deadline - time.monotonic()) > 0:
            events = dict(self._poll.poll(min(remaining, 3600) * 1000))
            if channel.fileno() in events:
                report, _ = launcher.receive(channel)
                self._lost |= report is None
                return report, Ending.EXITED if report else Ending.SANDBOX_LOST
            for descriptor, event in events.items():
                if descriptor in self._logs:
                    if not self._logs[descriptor].read():
                        self._poll.unregister(descriptor)
                elif watch and event & select.POLLIN:
                    watch.answer()
            if not patient and watch and watch.saw_workers:
                return None, Ending.WORKER_PROCESS
            if not patient and sum(log.total_bytes for log in self._logs.values()) > self.spec.log_bytes:
                return None, Ending.LOG_LIMIT
        return None, Ending.TIMEOUT
