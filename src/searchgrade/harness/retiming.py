"""Timing rounds until the reward is decided, and again where a busy host could have changed it."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from searchgrade.errors import GradingError, Rejection
from searchgrade.harness import quick
from searchgrade.harness.call_log import CallLog
from searchgrade.harness.disturbance import Disturbance, disturbance_of, reward_at_stake
from searchgrade.harness.free_memory import FreeMemory
from searchgrade.harness.metrics import best_possible_reward
from searchgrade.harness.prepared_task import PreparedTask
from searchgrade.harness.protocol import RunRound
from searchgrade.sandbox.contention import Witness
from searchgrade.sandbox.host import sandbox_cpus
from searchgrade.sandbox.session import starting_ahead
from searchgrade.sandbox.turns import timing_lock
from searchgrade.settings.task import TaskSettings
from searchgrade.terminal import tell

BUILD = 0
"""The number under which a build is timed."""
PAUSES_SECONDS = (2, 5, 10)
TOLERATED_REWARD = 0.02


@dataclass
class _Attempt:
    number: int
    log: CallLog
    disturbance: Disturbance | None = None
    void: str | None = None
    """Why the attempt cannot count, whatever its reward."""

    @property
    def note(self) -> str:
        cause = self.void or (self.disturbance and f"{self.disturbance.note}.")
        return f"During {'the build' if self.number == BUILD else f'round {self.number}'}, {cause}"


def time_rounds[S: TaskSettings](
    prepared: PreparedTask[S],
    numbers: Sequence[int],
    run: RunRound,
    folder_of: Callable[[int], Path],
    earlier: Sequence[CallLog] = (),
) -> list[CallLog]:
    """Return a log for each round, up to the one that rejects the submission or makes its 0 certain.

    `earlier` has the first rounds if they were timed before.
    """
    options, pauses = prepared.options, iter(PAUSES_SECONDS)
    kept = {number: _Attempt(number, log) for number, log in zip(numbers, earlier, strict=False)}
    retimed: dict[int, list[str]] = {number: [] for number in numbers}
    is_quick = prepared.request.settings.quick
    with timing_lock(prepared.slots), starting_ahead():
        prepared.require_working_gpu()
        cpus = sandbox_cpus(options.build_cpus if BUILD in numbers else options.cpus)
        while True:
            attempts: list[_Attempt] = []
            for number in numbers:
                if number not in kept:
                    log = CallLog.begin(folder_of(number))
                    log.is_quick, log.header["retimed"] = is_quick, retimed[number]
                    kept[number] = _attempt(prepared, number, log, run, cpus)
                attempts.append(kept[number])
                if number == numbers[-1] or _is_decided(prepared, attempts):
                    break
            logs = [attempt.log for attempt in attempts]
            if not attempts[-1].void and not quick.bounds_decide(prepared, logs):
                is_quick = False
                for number in (one.number for one in attempts if quick.was_cut_short(one.log)):
                    retimed[number].append(f"In round {number}, the reference had been stopped too early.")
                    del kept[number]
            elif spoiled := _spoiled(prepared, attempts, len(cpus)):
                _wait_out(spoiled, next(pauses, None) if options.disturbance == "retime" else None)
                for attempt in spoiled:
                    retimed[attempt.number].append(kept.pop(attempt.number).note)
            else:
                return logs


def _wait_out(spoiled: Sequence[_Attempt], pause_seconds: int | None) -> None:
    """Pause before rounds are timed again, or raise GradingError if no pause is left."""
    cause = " ".join(attempt.note for attempt in spoiled)
    if pause_seconds is None:
        raise GradingError(
            f"The host was disturbed, so there is no measurement. {cause}\n"
            "Run the same command again when the host is quiet."
        )
    tell(f"{cause} Timing it again in {pause_seconds} s.")
    time.sleep(pause_seconds)


def _attempt[S: TaskSettings](
    prepared: PreparedTask[S], number: int, log: CallLog, run: RunRound, cpus: list[int]
) -> _Attempt:
    attempt, witness = _Attempt(number, log), Witness(cpus)
    try:
        run(number, log)
    except Rejection as fault:
        log.rejection = fault
    except FreeMemory as error:
        attempt.void = str(error)
    attempt.disturbance = disturbance_of(log.calls, len(cpus), witness)
    if log.rejection:  # the driver may have failed since the last look
        prepared.require_working_gpu(log.last_words)
    log.header["disturbances"] = [attempt.note] if attempt.disturbance else []
    log.header["reduced_by_host"] = prepared.reduced_by_host()
    return attempt


def _is_decided[S: TaskSettings](prepared: PreparedTask[S], attempts: Sequence[_Attempt]) -> bool:
    """Say whether later rounds would be of no use."""
    if attempts[-1].log.rejection or attempts[-1].void:
        return True
    return best_possible_reward(prepared, [attempt.log for attempt in attempts]) == 0


def _spoiled[S: TaskSettings](
    prepared: PreparedTask[S], attempts: Sequence[_Attempt], cpus: int
) -> list[_Attempt]:
    """Return the rounds that must be timed again."""
    last, disturbances = attempts[-1], [attempt.disturbance for attempt in attempts if attempt.disturbance]
    if last.void:
        return [last]
    if not disturbances or prepared.options.disturbance == "keep":
        return []
    if last.log.rejection:  # which stands, unless it is a timeout that the host may have caused
        return [last] if last.disturbance and last.disturbance.may_have_timed_out(last.log.calls[-1]) else []
    logs = [attempt.log for attempt in attempts]
    if last.number == BUILD or reward_at_stake(prepared, logs, disturbances, cpus) <= TOLERATED_REWARD:
        return []
    return [attempt for attempt in attempts if attempt.disturbance]
