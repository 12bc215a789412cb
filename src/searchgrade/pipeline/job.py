"""Running one step as a Snakemake job."""

import errno
import os
import select
import signal
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from searchgrade.errors import GradingError
from searchgrade.text import printable

PARENT_VARIABLE = "SEARCHGRADE_SNAKEMAKE_PID"


def explain(error: GradingError | OSError) -> str:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"The disk is full ({error}). Free some space, or point `results` and `cache` elsewhere."
    return printable(str(error))


def _end_with_snakemake() -> None:
    """A job that outlived a killed Snakemake would write into the folders of the next run."""
    if not hasattr(os, "pidfd_open"):
        return
    parent = os.pidfd_open(int(os.environ[PARENT_VARIABLE]))

    def wait() -> None:
        select.select([parent], [], [])
        os.kill(os.getpid(), signal.SIGKILL)

    threading.Thread(target=wait, daemon=True).start()


def run(snakemake: Any, step: Callable[..., None], *arguments: Any) -> None:
    """A fault that has a message goes to the job's log, from which the run's last lines repeat it."""
    _end_with_snakemake()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that sandboxes are taken down in order
    os.umask(0o022)  # the sandbox's user has to read what is derived from the data
    try:
        step(*arguments)
    except (GradingError, OSError) as error:
        print(f"Error: {explain(error)}", file=sys.stderr)
        Path(snakemake.log[0]).write_text(explain(error), errors="backslashreplace")
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(130)
