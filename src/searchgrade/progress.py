"""A sign of life from a long step whose progress is not known."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from tqdm import tqdm


@contextmanager
def elapsed(label: str) -> Iterator[None]:
    done = threading.Event()
    with tqdm(desc=label, bar_format="{desc} [{elapsed}]") as bar:

        def tick() -> None:
            while not done.wait(1 if sys.stderr.isatty() else 60):
                bar.refresh()

        threading.Thread(target=tick, daemon=True).start()
        try:
            yield
        finally:
            done.set()
