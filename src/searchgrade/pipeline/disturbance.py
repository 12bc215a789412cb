"""Signs that something else on the host changed a measurement."""

from collections.abc import Mapping, Sequence
from typing import Any

Rows = Sequence[Mapping[str, Any]]

# The kernel counts in ticks of 10 ms, so less than this is rounding.
_NOISE_SECONDS = 0.08
_SHARES = {"steal_seconds": (0.05, "the hypervisor"), "foreign_cpu_seconds": (0.15, "other processes")}
_STAYED_BYTES = 8 << 20


def disturbances(builds: Rows, rounds: Sequence[Rows], headers: Rows, dropped_cache: bool) -> list[str]:
    notes = []
    jobs = {"the build": builds, "the timed calls": [call for calls in rounds for call in calls]}
    for (job, calls), header in zip(jobs.items(), (headers[0], headers[-1]), strict=True):
        cpus = len(header.get("limits", {}).get("cpus", [0]))
        available = sum(call["seconds"] for call in calls) * cpus
        for column, (share, culprit) in _SHARES.items():
            lost = sum(call[column] for call in calls)
            if lost > max(share * available, _NOISE_SECONDS, 0.01 * len(calls) ** 0.5):
                load = max(call["load"] for call in calls)
                notes.append(
                    f"During {job}, {culprit} took {lost / available:.0%} of the CPU time (load {load:.1f})."
                )
    stayed = max((header.get("corpus_cached_bytes") or 0 for header in headers), default=0)
    if dropped_cache and stayed > _STAYED_BYTES:
        notes.append(
            f"{stayed:,} bytes of the corpus stayed in the page cache, as free memory for the submission. "
            "It is on a tmpfs, or another process has it mapped."
        )
    return notes
