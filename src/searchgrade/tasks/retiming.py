"""Timing rounds until a busy host can no longer have changed the reward, or else giving no measurement."""

import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from searchgrade.errors import GradingError, Rejection
from searchgrade.sandbox.contention import Witness
from searchgrade.sandbox.host import sandbox_cpus, timing_lock
from searchgrade.tasks.bench import Bench
from searchgrade.tasks.disturbance import Disturbance, disturbance_of, reward_at_stake
from searchgrade.tasks.free_memory import FreeMemory
from searchgrade.tasks.record import Record

BUILD = 0
"""The number under which a build is timed."""
PAUSES_SECONDS = (2, 5, 10)
TOLERATED_REWARD = 0.02


@dataclass
class _Attempt:
    calls: list[dict[str, Any]] = field(default_factory=list)
    rejection: Rejection | None = None
    disturbance: Disturbance | None = None
    void: str | None = None
    """Why the attempt cannot count, whatever its reward."""


def time_rounds(bench: Bench, record: Record, numbers: Sequence[int], run: Callable[[int], None]) -> None:
    """Call `run` for each round, and again for those that were disturbed. Raises what `run` raises."""
    options, attempts = bench.options(), dict[int, _Attempt]()
    cpus = sandbox_cpus(options.build_cpus if BUILD in numbers else options.cpus)
    with timing_lock():
        for pause in (*PAUSES_SECONDS, None):
            for number in numbers:
                if number not in attempts:
                    attempts[number] = _attempt(record, number, run, cpus)
                if attempts[number].rejection or attempts[number].void:
                    break
            if not (spoiled := _spoiled(bench, record, attempts, len(cpus))):
                break
            cause = " ".join(_note(number, attempts[number]) for number in spoiled)
            if pause is None or options.disturbance == "keep":
                raise GradingError(
                    f"The host was disturbed, so there is no measurement. {cause}\n"
                    "Run the same command again when the host is quiet."
                )
            print(f"{cause} Timing it again in {pause} s.", file=sys.stderr)
            record.header.setdefault("retimed", []).append(cause)
            for number in spoiled:
                record.forget(attempts.pop(number).calls)
            time.sleep(pause)
    record.header["disturbances"] = [_note(*item) for item in attempts.items() if item[1].disturbance]
    for attempt in attempts.values():
        if attempt.rejection:
            raise attempt.rejection


def _attempt(record: Record, number: int, run: Callable[[int], None], cpus: list[int]) -> _Attempt:
    attempt, witness, earlier = _Attempt(), Witness(cpus), len(record.calls)
    try:
        run(number)
    except Rejection as fault:
        attempt.rejection = fault
    except FreeMemory as error:
        attempt.void = str(error)
    attempt.calls = record.calls[earlier:]
    attempt.disturbance = disturbance_of(attempt.calls, len(cpus), witness)
    return attempt


def _spoiled(bench: Bench, record: Record, attempts: dict[int, _Attempt], cpus: int) -> list[int]:
    """Return the rounds that must be timed again."""
    if void := [number for number, attempt in attempts.items() if attempt.void]:
        return void
    disturbed = {number: one.disturbance for number, one in attempts.items() if one.disturbance}
    if not disturbed or bench.options().disturbance == "keep":
        return []
    for number, attempt in attempts.items():
        if attempt.rejection:  # which stands, unless it is a timeout that the host may have caused
            is_excused = number in disturbed and disturbed[number].may_have_timed_out(attempt.calls[-1])
            return [number] if is_excused else []
    if BUILD in attempts or reward_at_stake(bench, record, [*disturbed.values()], cpus) <= TOLERATED_REWARD:
        return []
    return list(disturbed)


def _note(number: int, attempt: _Attempt) -> str:
    cause = attempt.void or (attempt.disturbance and f"{attempt.disturbance.note}.")
    return f"During {'the build' if number == BUILD else f'round {number}'}, {cause}"
