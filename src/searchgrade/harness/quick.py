"""What `quick` needs: the answers of a reference that is not run to its end, and its time as a bound."""

from collections.abc import Sequence
from operator import itemgetter
from pathlib import Path

from searchgrade.harness.call_log import CallLog
from searchgrade.harness.metrics import best_possible_reward
from searchgrade.harness.prepared_task import PreparedTask
from searchgrade.sandbox.host import describe_host
from searchgrade.sandbox.spec import Ending
from searchgrade.settings.task import TaskSettings
from searchgrade.store.digests import digest_of

MARGIN = 1.1
"""A reference runs this much longer than it must, so that a slight disturbance leaves the reward decided."""


def answers_file[S: TaskSettings](prepared: PreparedTask[S], role: str) -> Path:
    """Return where the rankings of a reference's complete run are kept, beside the graded queries."""
    options = prepared.options
    conditions = (
        prepared.dataset.digest,
        prepared.task.submission(role).digest(),
        (prepared.interpreter.digest, prepared.request.settings.unenforced),
        # These decide how sums are rounded.
        (options.cpus, options.build_cpus, prepared.reduced_by_host(), describe_host()["cpu"]),
    )
    return Path(prepared.dataset.folder, "references", f"{role}-{digest_of(conditions)[:16]}.parquet")


def was_cut_short(log: CallLog) -> bool:
    return any(call["ending"] == Ending.CUT_SHORT for call in log.calls)


def bounds_decide[S: TaskSettings](prepared: PreparedTask[S], logs: Sequence[CallLog]) -> bool:
    """Say whether the reward is the same however long the calls that were cut short would have run."""
    if logs[-1].rejection or not any(map(was_cut_short, logs)):
        return True
    return best_possible_reward(prepared, logs, itemgetter("seconds")) == best_possible_reward(prepared, logs)
