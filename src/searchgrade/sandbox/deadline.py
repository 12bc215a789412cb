"""When a call runs out of time, also on a host with fewer CPUs than the contract gives."""

import time
from collections.abc import Callable

_STEP_SECONDS = 0.25
_BUSY_SHARE = 0.8


class Deadline:
    def __init__(self, at: float) -> None:
        self.at = at
        """On the monotonic clock."""

    def seconds_to_wait(self) -> float:
        """Return how long may pass before the next look. It is 0 or less once the time is up."""
        return self.at - time.monotonic()


class SmallHostDeadline(Deadline):
    """While a call keeps all its CPUs busy, time passes as if it had those of the contract.

    So a parallel build may run until it has had the contract's CPU-seconds, and one that sleeps or runs on
    one CPU of several gains nothing.
    """

    def __init__(self, at: float, cpus: int, contract_cpus: int, cpu_seconds: Callable[[], float]) -> None:
        super().__init__(at)
        self._cpus, self._contract_cpus, self._cpu_seconds = cpus, contract_cpus, cpu_seconds
        self._last_look = time.monotonic(), cpu_seconds()

    def seconds_to_wait(self) -> float:
        now, (then, used_then) = time.monotonic(), self._last_look
        if now >= min(then + _STEP_SECONDS, self.at):
            used = self._cpu_seconds()
            if used - used_then >= _BUSY_SHARE * self._cpus * (now - then):
                self.at += (now - then) - (used - used_then) / self._contract_cpus
            self._last_look = now, used
        return min(self.at - now, _STEP_SECONDS)
