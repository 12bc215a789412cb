"""A stand-in for the sandbox's file system where there are no namespaces. It protects nothing."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from searchgrade.sandbox.bubblewrap import CONDA, python_links
from searchgrade.sandbox.spec import INBOX, Spec

_TOPS = ("/app", "/task", "/tmp", str(CONDA))


@contextmanager
def bare_tree(spec: Spec, scratch: Path) -> Iterator[Callable[[str], str]]:
    """Lay the sandbox's paths out as links, and give a function from each to its place on the host."""
    # An index may hold the paths that its build was given, so they must be the same in every round.
    # Timed jobs take turns, so one name is enough.
    root = Path(tempfile.gettempdir(), f"searchgrade-unenforced-{os.geteuid()}")

    def translate(word: str) -> str:
        return f"{root}{word}" if any(Path(word).is_relative_to(top) for top in _TOPS) else word

    root.unlink(missing_ok=True)
    root.symlink_to(scratch)
    try:
        for folder in spec.tmpfs_bytes:
            Path(translate(folder)).mkdir(parents=True, exist_ok=True)
        links = {**spec.read_only, INBOX: scratch / "inbox", **python_links(spec.policy.interpreter, CONDA)}
        links |= {path: translate(target) for path, target in spec.links.items()}
        for path, target in links.items():
            link = Path(translate(path))
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(str(target))
        yield translate
    finally:
        root.unlink()


def kill_descendants(pid: int) -> None:
    """Kill all processes beneath one that adopts every orphan."""
    import psutil

    with suppress(psutil.NoSuchProcess):
        while alive := psutil.Process(pid).children(recursive=True):
            for process in alive:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
