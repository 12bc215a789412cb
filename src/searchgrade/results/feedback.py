"""`feedback`: what an author may be told of a result.

A submission that has seen a hidden query can put it into anything that it controls: its logs and output, the
names of its files, even its exit status. So of a hidden run only our sentences and rounded figures appear.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from searchgrade.errors import Reason, printable
from searchgrade.results.figures import shown
from searchgrade.results.summary import log_lines
from searchgrade.tasks import task_named

# A name in braces is a setting of the task.
_EXPLANATIONS = {
    Reason.INVALID_SUBMISSION: "The submission or its index breaks a rule on files. Make both plain files "
    "and folders, with executable scripts and no link that leads outside.",
    Reason.BUILD_FAILED: "build.sh failed. Run check.sh, which calls it with the same arguments.",
    Reason.BUILD_TIMEOUT: "build.sh took over {build_timeout_seconds}. Do less, or train on a sample.",
    Reason.INDEX_TOO_LARGE: "The index outgrew {index_bytes}. Store less, or in smaller types.",
    Reason.OUT_OF_MEMORY: "It outgrew {memory_bytes} of memory. Work in blocks, and map large files.",
    Reason.RUN_FAILED: "run.sh failed. Look for what differs from check.sh: other queries, and folders that "
    "are read-only.",
    Reason.TIMEOUT: "run.sh took over {timeout_seconds}. Move work into the build, and start up faster.",
    Reason.INVALID_OUTPUT: "The output breaks the contract. Check the count of results, repeated ids and the "
    "order of ties, also for unusual queries.",
    Reason.SINGLE_PROCESS: "The submission started a thread or a second process. Use one of each.",
    Reason.LEFTOVER_PROCESS: "run.sh left a process running. Wait for all that it starts.",
    Reason.NONDETERMINISTIC: "Two runs gave different bytes. Fix all seeds, and do not iterate over sets.",
    Reason.INTEGRITY: "The review of the submission's method failed. Keep to the rules of method.",
}


def _explanation(reason: Reason, settings: Mapping[str, Any]) -> str:
    limits = {
        name: shown(name, value) for name, value in settings.items() if name.endswith(("bytes", "seconds"))
    }
    return _EXPLANATIONS[reason].format_map(limits)


def _lines(details: Mapping[str, Any]) -> Iterator[str]:
    reward, failed_calls = details["reward"], details["failed_calls"]
    yield (
        "There is no reward, as limits were not enforced."
        if reward is None
        else f"The reward is {reward:.3g}."
    )
    for reason in dict.fromkeys([details["reason"], *(call["reason"] for call in failed_calls)]):
        if reason in _EXPLANATIONS:
            yield _explanation(reason, details["settings"])
    if details["reason"] == Reason.INTEGRITY:
        return  # the judge's words would teach how to get past it
    if not details["failed_in"] and (loss := details["loss"]):
        yield f"{loss['sentence']} {task_named(details['task']).briefing.advice[loss['kind']]}"
    if details["failed_in"] == "build" or not details["dataset"]["has_hidden_queries"]:
        if details["failed_in"]:
            yield details["message"]
        for call in failed_calls[:1]:
            said = "" if call["message"] == details["message"] else f"{call['name']}: {call['message']}\n"
            yield said + "\n".join(log_lines(call))


def feedback_of(details: Mapping[str, Any]) -> str:
    """Return what cost the reward and what to try, in a text that is safe to show the author."""
    return printable("\n".join(filter(None, map(str.strip, _lines(details)))))
