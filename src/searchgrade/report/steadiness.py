"""How much the reward varies between gradings on this host, and how many rounds make it steady."""

import dataclasses
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from searchgrade.harness.call_log import CallLog
from searchgrade.harness.metrics import mean_qualities
from searchgrade.harness.prepared_task import Contestant, PreparedTask
from searchgrade.harness.retiming import time_rounds
from searchgrade.harness.scoring import CANDIDATE, UNTIMED, Measured
from searchgrade.settings.task import TaskSettings

WANTED_DEVIATION = 0.025
_MOST_TIMES_THE_ROUNDS, _SAMPLE_SECONDS = 12, 240
_RESAMPLES = 300
_SHARE_OF_BEST = 0.9
"""Just below full credit, noise costs most and is not yet hidden by the cap."""
_SAFETY = 1.25
"""A deviation from so few rounds is itself uncertain by about this factor."""


def time_sample[S: TaskSettings](
    prepared: PreparedTask[S],
    candidate: Contestant,
    baseline: Contestant | None,
    round_seconds: float,
    folder: Path,
) -> list[CallLog]:
    """Time more rounds than a grading has, as far as a few minutes allow."""
    rounds = prepared.options.rounds
    count = max(3, min(_MOST_TIMES_THE_ROUNDS * rounds, 1000, int(_SAMPLE_SECONDS / round_seconds)))
    options = dataclasses.replace(prepared.options, rounds=count)
    request = dataclasses.replace(prepared.request.with_settings(quick=False), options=options)
    longer = dataclasses.replace(prepared, request=request)
    run = prepared.task.protocol.rounds(longer, candidate, baseline, ())
    return time_rounds(longer, range(1, count + 1), run, lambda number: folder / str(number))


class _Sample:
    """Scores any choice of the timed rounds, as if the candidate had been slower by some factor."""

    def __init__[S: TaskSettings](self, prepared: PreparedTask[S], logs: Sequence[CallLog]) -> None:
        self._prepared, self.rounds = prepared, range(1, len(logs) + 1)
        calls, means = [call for log in logs for call in log.calls], mean_qualities(prepared, logs)
        self._calls, self._means = (
            {number: [row for row in rows if row["round"] == number] for number in (UNTIMED, *self.rounds)}
            for rows in (calls, means)
        )

    def reward(self, rounds: Sequence[int], slowdown: float) -> float:
        calls, means = {}, []
        for number, source in enumerate([UNTIMED, *rounds]):
            calls[number] = [
                call | {"seconds": call["seconds"] * slowdown} if call["role"] == CANDIDATE else call
                for call in self._calls[source]
            ]
            means += [mean | {"round": number} for mean in self._means[source]]
        prepared = self._prepared
        return prepared.task.score(Measured(calls, means, prepared.dataset.queries), prepared.options).reward

    def slowdown_onto_slope(self) -> float:
        """Return the slowdown that costs a little reward, or 1 if time is only a gate."""
        fast, slow = 1e-3, 1e3
        wanted = _SHARE_OF_BEST * self.reward(self.rounds, fast)
        for _ in range(24):
            middle = math.sqrt(fast * slow)
            fast, slow = (middle, slow) if self.reward(self.rounds, middle) > wanted else (fast, middle)
        return slow if self.reward(self.rounds, slow) > 0 else 1.0


def steadiness[S: TaskSettings](prepared: PreparedTask[S], logs: Sequence[CallLog]) -> dict[str, Any]:
    """Return the reward's deviation with the settings' rounds, and the rounds that the wanted one needs.

    Rounds are drawn in runs of neighbours, since a host's speed drifts.
    """
    sample, count = _Sample(prepared, logs), len(logs)
    slowdown, run = sample.slowdown_onto_slope(), round(count ** (1 / 3))
    starts = np.random.default_rng(0).integers(count, size=(_RESAMPLES, -(-count // run), 1))
    drawings = (starts + np.arange(run)).reshape(_RESAMPLES, -1)[:, :count] % count + 1
    of_one_round = float(np.std([sample.reward(drawn, slowdown) for drawn in drawings.tolist()])) * count**0.5
    return {
        "rounds_sampled": count,
        "at_reward": sample.reward(sample.rounds, slowdown),
        "rounds": prepared.options.rounds,
        "deviation": of_one_round / prepared.options.rounds**0.5,
        "wanted_deviation": WANTED_DEVIATION,
        "rounds_needed": math.ceil((_SAFETY * of_one_round / WANTED_DEVIATION) ** 2) | 1,
    }
