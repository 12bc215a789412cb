"""The reason and the message for a call that did not succeed."""

import signal
from pathlib import PurePath

from searchgrade.errors import Reason, Rejection
from searchgrade.sandbox.session import Sandbox
from searchgrade.sandbox.spec import Call, Ending


def fault_of(call: Call, sandbox: Sandbox, timeout_seconds: float, *, building: bool) -> Rejection | None:
    """Return what went wrong in a call, if anything."""
    if call.succeeded:
        return None
    script, spec = PurePath(call.command[0]).name, sandbox.spec
    failed = Reason.BUILD_FAILED if building else Reason.RUN_FAILED
    match call.ending:
        case Ending.OUT_OF_MEMORY:
            return out_of_memory(sandbox, f"during {script}")
        case Ending.TIMEOUT:
            reason = Reason.BUILD_TIMEOUT if building else Reason.TIMEOUT
            return Rejection(reason, f"{script} timed out after {timeout_seconds:g} s.")
        case Ending.WORKER_PROCESS:
            return Rejection(
                Reason.SINGLE_PROCESS, f"{script} ran a worker process, and only one process is allowed."
            )
        case Ending.LOG_LIMIT:
            return Rejection(
                failed, f"{script} was stopped for writing over {spec.log_bytes:,} bytes of logs."
            )
        case Ending.SANDBOX_LOST:
            return Rejection(failed, f"The sandbox stopped answering during {script}.")
    if call.refused_thread:
        return Rejection(Reason.SINGLE_PROCESS, f"{script} failed after the kernel refused it a thread.")
    code = call.exit_code or 0
    how = (
        f"was killed by signal {-code} ({signal.strsignal(-code)})"
        if code < 0
        else f"exited with status {code}"
    )
    return Rejection(failed, f"{script} {how}.")


def out_of_memory(sandbox: Sandbox, when: str) -> Rejection:
    return Rejection(
        Reason.OUT_OF_MEMORY,
        f"A process was killed {when} at the limit of {sandbox.memory_bytes:,} bytes.",
    )
