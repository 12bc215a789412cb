import atexit
import os
import shutil
import tempfile
from pathlib import Path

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
os.environ["XDG_STATE_HOME"] = str(STATE)
os.environ.pop("SEARCHGRADE_SECRET_FILE", None)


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
