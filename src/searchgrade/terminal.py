"""What a person sees while a grading runs. All other output of a step goes to its log."""

import functools
import os
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from tqdm import tqdm

from searchgrade.errors import printable

tqdm.monitor_interval = 0  # its thread would wake beside the clock
tqdm.set_lock(threading.RLock())  # its own would start a second process


def log_tail(path: Path, lines: int = 12) -> str:
    """Return the end of a log as quoted lines, or nothing if there is no such file."""
    text = path.read_bytes()[-2000:].decode(errors="replace") if path.exists() else ""
    return "\n".join(f"| {printable(line)}" for line in text.splitlines()[-lines:])


@functools.cache
def _terminal() -> TextIO:
    return os.fdopen(os.dup(2), "w", errors="backslashreplace")


def tell(message: str) -> None:
    """Show a line to the person who is waiting, also from a step whose output goes to a log."""
    print(printable(message), file=_terminal(), flush=True)


@contextmanager
def logging_to(log: Path) -> Iterator[None]:
    """Send this process's stdout and stderr to a new file for a while."""

    def redirect(targets: Iterable[int]) -> None:
        for stream, descriptor, target in zip((sys.stdout, sys.stderr), (1, 2), targets, strict=True):
            stream.flush()
            os.dup2(target, descriptor)

    _terminal()
    log.parent.mkdir(parents=True, exist_ok=True)
    saved = [os.dup(1), os.dup(2)]
    try:
        with log.open("w") as file:
            redirect([file.fileno()] * 2)
        yield
    finally:
        redirect(saved)
        for descriptor in saved:
            os.close(descriptor)


def progress_bar(
    items: Iterable[Any] | None = None, desc: str = "", total: int | None = None, **style: Any
) -> Any:
    """Return a tqdm bar that appears only on a terminal, after a second, and is erased when it is done."""
    hidden = style.pop("disable", None) or not _terminal().isatty()
    style |= {"iterable": items, "desc": desc, "total": total, "delay": 1, "leave": False}
    return tqdm(file=_terminal(), disable=hidden, **style)


@contextmanager
def elapsed(label: str) -> Iterator[None]:
    """Show how long some work has run, where its progress is not known."""
    done = threading.Event()
    with progress_bar(desc=label, bar_format="{desc} [{elapsed}]") as bar:

        def tick() -> None:
            while not done.wait(1):
                bar.update(0)

        if not bar.disable:
            threading.Thread(target=tick, daemon=True).start()
        try:
            yield
        finally:
            done.set()
