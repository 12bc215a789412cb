"""Where the workflow, the defaults and the bundled submissions are, and digests of the grader's own code."""

import functools
from pathlib import Path

from searchgrade.digests import source_digest

PACKAGE = Path(__file__).resolve().parent
# A wheel carries inside the package what a checkout has at its top.
ROOT = PACKAGE / "bundle" if (PACKAGE / "bundle").is_dir() else PACKAGE.parents[1]
SNAKEFILE = ROOT / "workflow" / "Snakefile"
SUBMISSIONS = ROOT / "submissions"


def _sources(*patterns: str) -> set[Path]:
    found = {file for pattern in patterns for file in PACKAGE.glob(pattern)}
    return {file for file in found if not file.is_relative_to(PACKAGE / "bundle")}


@functools.cache
def code_digest(*patterns: str, without: tuple[str, ...] = ()) -> str:
    return source_digest(_sources(*patterns) - _sources(*without), PACKAGE)


def data_code(task: str) -> str:
    return code_digest("datasets/*.py", f"datasets/{task}/*.py", "portable/*.py", "quality.py")


def measuring_code() -> str:
    """All that can change a measurement. A new file counts unless it is named here."""
    after = ("tasks/*/score.py", "tasks/scoring.py", "pipeline/reward.py", "integrity.py", "quality.py")
    return code_digest("**/*.py", without=(*after, "report/*.py", "commands/*.py", "datasets/**/*.py"))


def all_code() -> str:
    return code_digest("**/*.py", without=("report/*.py", "commands/*.py"))
