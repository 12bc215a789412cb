"""Whether the host took time from a round or a build, and how much that could have changed the reward."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from searchgrade.harness.call_log import CallLog
from searchgrade.harness.metrics import best_possible_reward
from searchgrade.harness.prepared_task import PreparedTask
from searchgrade.harness.scoring import CANDIDATE
from searchgrade.sandbox.contention import Witness
from searchgrade.sandbox.spec import Ending
from searchgrade.settings.task import TaskSettings

Rows = Sequence[Mapping[str, Any]]

_STEAL_SHARE, _OTHERS_SHARE = 0.05, 0.15
# The kernel reports in ticks of 10 ms, so less than this is rounding.
_TICK_SECONDS, _NOISE_SECONDS = 0.01, 0.08


@dataclass(frozen=True)
class Disturbance:
    """What others took from one build or round."""

    note: str
    taken_seconds: dict[str, float]
    """The most that each call can have lost, by its name."""

    def may_have_timed_out(self, call: Mapping[str, Any]) -> bool:
        """Say whether this call ran out of time, and might not have on a quiet host."""
        if call["name"] not in self.taken_seconds:
            return False
        lost = min(self.taken_seconds[call["name"]], call["held_back_seconds"])
        is_late = call["role"] == CANDIDATE and call["ending"] == Ending.TIMEOUT
        return is_late and lost > _TICK_SECONDS + _STEAL_SHARE * call["seconds"]


def disturbance_of(calls: Rows, cpus: int, witness: Witness) -> Disturbance | None:
    """Judge the calls of one round or build. The candidate's and each reference's are judged apart."""
    by_role = defaultdict(list)
    for call in calls:
        by_role[call["role"]].append(call)
    notes, taken = [], {}
    for role, own in by_role.items():
        if culprit := _culprit(own, cpus, witness):
            whose = "the submission's" if role == CANDIDATE else f"the {role}'s"
            notes.append(f"{culprit} of {whose} CPU time (load {max(call['load'] for call in own):.1f})")
            for call in own:
                others = max(0.0, call["foreign_cpu_seconds"]) + call["clock_wait_seconds"]
                taken[call["name"]] = others + call["steal_seconds"] + _TICK_SECONDS
    return Disturbance(", and ".join(notes), taken) if notes else None


def _culprit(calls: Rows, cpus: int, witness: Witness) -> str | None:
    """Say who took too much, and what share. The kernel's counters accuse, and the witness must agree."""
    available = cpus * sum(call["seconds"] for call in calls)
    steal, foreign, waited = (
        sum(call[column] for call in calls)
        for column in ("steal_seconds", "foreign_cpu_seconds", "clock_wait_seconds")
    )

    def too_much(seconds: float, share: float) -> bool:
        return seconds > max(share * available, _NOISE_SECONDS, _TICK_SECONDS * len(calls) ** 0.5)

    if too_much(others := max(0.0, foreign) + waited, _OTHERS_SHARE):
        anywhere, here = witness.others_seconds()
        if not too_much(min(others, here + min(waited, anywhere)), _OTHERS_SHARE):
            others = min(others, available * witness.busy_share_now())
        if too_much(others, _OTHERS_SHARE):
            return f"other processes took {min(1, others / available):.0%}"
    if too_much(steal, _STEAL_SHARE) and witness.steal_share_now() > _STEAL_SHARE / 2:
        return f"the hypervisor took {min(1, steal / available):.0%}"
    return None


def reward_at_stake[S: TaskSettings](
    prepared: PreparedTask[S], logs: Sequence[CallLog], disturbances: Sequence[Disturbance], cpus: int
) -> float:
    """Return how far the reward of these rounds could lie from the one that a quiet host would have given."""
    taken = {name: seconds for one in disturbances for name, seconds in one.taken_seconds.items()}
    calls = [call for log in logs for call in log.calls]

    def reward(relieved: set[str]) -> float:
        def seconds(call: Mapping[str, Any]) -> float:
            lost = taken.get(call["name"], 0) if call["role"] in relieved else 0
            least = min(call["seconds"], max(call["cpu_seconds"] / cpus, 1e-6))
            return float(max(call["seconds"] - lost, least))

        return best_possible_reward(prepared, logs, seconds)

    as_measured, references = reward(set()), {call["role"] for call in calls} - {CANDIDATE}
    # Nobody knows what a call that was cut off would have answered, or what its end did to the service.
    cut_off = any(one.may_have_timed_out(call) for one in disturbances for call in calls)
    return max((1.0 if cut_off else reward({CANDIDATE})) - as_measured, as_measured - reward(references))
