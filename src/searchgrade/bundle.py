"""Where the workflow, the defaults and the bundled submissions are, and digests of the grader's own code."""

import functools
from pathlib import Path

from searchgrade.digests import digest_of, source_digest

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


@functools.cache
def _workflow_digest() -> str:
    rules = (ROOT / "workflow").glob("**/*")
    files = [file for file in rules if file.suffix in (".smk", ".py") or file == SNAKEFILE]
    return source_digest([*files, ROOT / "config" / "defaults.yaml", ROOT / "config" / "official.yaml"], ROOT)


def data_code(task: str) -> str:
    """Return a digest of the code that decides the content of generated and imported data."""
    return code_digest("datasets/*.py", f"datasets/{task}/*.py", "portable/*.py", "quality.py", "private.py")


def verifying_code(task: str) -> str:
    """Return a digest of all code that runs while the data is verified."""
    return digest_of(data_code(task), measuring_code())


def measuring_code() -> str:
    """Return a digest of all that can change a measurement. A new file counts unless it is named here."""
    after = ("tasks/*/score.py", "tasks/scoring.py", "pipeline/reward.py", "integrity/*.py", "quality.py")
    others = (*after, "report/*.py", "commands/*.py", "datasets/*/*.py")
    return digest_of(code_digest("**/*.py", without=others), _workflow_digest())


def all_code() -> str:
    return digest_of(code_digest("**/*.py", without=("report/*.py", "commands/*.py")), _workflow_digest())
