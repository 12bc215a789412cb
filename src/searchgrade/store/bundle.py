"""Where the workflow, the defaults and the bundled submissions are, and digests of the grader's own code."""

import functools
from pathlib import Path

from searchgrade.store.digests import digest_of, source_digest

PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries inside the package what a checkout has at its top.
ROOT = PACKAGE / "bundle" if (PACKAGE / "bundle").is_dir() else PACKAGE.parents[1]
SNAKEFILE = ROOT / "workflow" / "Snakefile"
CONFIG = ROOT / "config" / "config.yaml"
SUBMISSIONS = ROOT / "submissions"

# A new file counts for every step unless it is named here.
_NO_STEP_RUNS = ("bundle/", "commands/", "handout/", "harbor/", "report/", "cli.py", "__main__.py")
_AFTER_MEASURING = ("results/", "integrity/", "steps/judge.py", "steps/score.py", "steps/publish.py")


@functools.cache
def code_digest(folder: Path, only: tuple[str, ...] = ("",), without: tuple[str, ...] = ()) -> str:
    """Return a digest of a package's code and defaults. Files are chosen by how their paths in it start."""
    files = {
        str(file.relative_to(folder)): file for kind in ("py", "yaml") for file in folder.rglob(f"*.{kind}")
    }
    chosen = (file for name, file in files.items() if name.startswith(only) and not name.startswith(without))
    return source_digest(chosen, folder)


def core_code(*, after_measuring: bool) -> str:
    """Return a digest of the code that all tasks share: all of it, or what can change a measurement."""
    tasks = tuple(f"tasks/{folder.name}/" for folder in (PACKAGE / "tasks").iterdir() if folder.is_dir())
    without = (*_NO_STEP_RUNS, *sorted(tasks), *(() if after_measuring else _AFTER_MEASURING))
    return code_digest(PACKAGE, without=without)


def task_code(package: Path, *, after_measuring: bool) -> str:
    """Return a digest of one task's code and of the core. A task's score.py changes no measurement."""
    own = code_digest(package, without=() if after_measuring else ("score.py",))
    return digest_of(own, core_code(after_measuring=after_measuring))


def data_code(package: Path) -> str:
    """Return a digest of the code that decides the content of a task's generated and imported data."""
    shared = code_digest(
        PACKAGE, ("data/", "formats/", "portable/", "harness/quality.py", "store/private.py")
    )
    return digest_of(shared, code_digest(package, without=("score.py", "protocol.py")))


def files_code(*files: str) -> str:
    """Return a digest of a few modules, given their `__file__`, for what takes too long to make often."""
    return digest_of([source_digest([Path(file)], Path(file).parent) for file in files])
