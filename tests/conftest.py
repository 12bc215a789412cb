import atexit
import os
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.register_profile("fuzz", deadline=None, database=None, max_examples=20_000)
settings.load_profile("seeded")

# The tests leave the user's own secret alone, and have a fixed one so that their hidden splits repeat.
STATE = Path(tempfile.mkdtemp(prefix="state-"))
atexit.register(shutil.rmtree, STATE)
(STATE / "searchgrade").mkdir(0o700)
(STATE / "searchgrade" / "secret").write_text("0123456789abcdef" * 4)
# Hashing torch takes ten seconds, so its digest is kept from one run of the tests to the next.
with suppress(PermissionError):
    (DIGESTS := Path(__file__).parents[1] / ".pytest_cache" / "digests").mkdir(parents=True, exist_ok=True)
    if DIGESTS.stat().st_uid == os.geteuid():
        (STATE / "searchgrade" / "digests").symlink_to(DIGESTS)
os.environ["XDG_STATE_HOME"] = str(STATE)
os.environ["OMP_NUM_THREADS"] = "1"  # torch's threads spin, and two tests run at once
os.environ.pop("SEARCHGRADE_SECRET_FILE", None)


@pytest.fixture(scope="session", autouse=True)
def own_packages_are_looked_at_once():
    """No test changes them, and a look at all their files would be a third of a tiny grading."""
    from searchgrade.sandbox import interpreter

    describe, own = interpreter.describe, interpreter.describe()

    def remembering(python=None):
        return own if python is None and sys.executable == interpreter.OWN_PYTHON else describe(python)

    with mock.patch("searchgrade.steps.spec.describe", remembering):
        yield


@pytest.fixture(scope="session")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def grader(tmp_path, cache):
    from harness import Grader

    return Grader(tmp_path, cache)


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    import tiny_models

    folder = tmp_path_factory.mktemp("models")
    return {"backbone": tiny_models.bert(folder / "small"), "teacher": tiny_models.bert(folder / "large", 1)}
