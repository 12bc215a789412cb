"""The two kinds of failure: the submission's, which scores 0, and all others, which score nothing."""

import errno
import unicodedata
from enum import Enum


class GradingError(Exception):
    """The grader, the host or the data is at fault. The message gives the cause and the fix."""


def is_harmless(letter: str) -> bool:
    """Say whether a terminal shows this as a sign or a space, such as a no-break space."""
    return letter.isprintable() or unicodedata.category(letter) == "Zs"


def printable(text: str) -> str:
    """Return text from a submission or a user's file, with its control characters spelled out."""
    return "".join(c if is_harmless(c) or c in "\n\t" else c.encode("unicode_escape").decode() for c in text)


def explain(error: GradingError | OSError) -> str:
    """Return the message for a fault that is not the submission's."""
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"The disk is full ({error}). Free some space, or point `results` and `cache` elsewhere."
    return printable(str(error))


class Reason(str, Enum):
    """Why a submission was rejected."""

    __str__ = str.__str__

    INVALID_SUBMISSION = "invalid_submission"
    BUILD_FAILED = "build_failed"
    BUILD_TIMEOUT = "build_timeout"
    INDEX_TOO_LARGE = "index_too_large"
    OUT_OF_MEMORY = "out_of_memory"
    RUN_FAILED = "run_failed"
    TIMEOUT = "timeout"
    INVALID_OUTPUT = "invalid_output"
    SINGLE_PROCESS = "single_process"
    LEFTOVER_PROCESS = "leftover_process"
    NONDETERMINISTIC = "nondeterministic"
    QUALITY_GATE = "quality_gate"
    RUNTIME_GATE = "runtime_gate"
    INTEGRITY = "integrity"


class Rejection(Exception):
    """The submission is at fault."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(reason, message)
        self.reason = reason
        # File names and output quoted here may not be valid Unicode, which Parquet and JSON refuse.
        self.message = message.encode(errors="backslashreplace").decode()
