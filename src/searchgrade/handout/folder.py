"""Writing a handout. All of it is a copy, so that nothing in it leads to hidden data or changes a grading."""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from searchgrade.data.manifest import Manifest
from searchgrade.data.request import Request
from searchgrade.data.verify import verify
from searchgrade.errors import GradingError
from searchgrade.handout.checker import write_check
from searchgrade.handout.statement import Workspace, statement
from searchgrade.harness.prepared_task import MODELS, PreparedTask
from searchgrade.settings.task import TaskSettings
from searchgrade.steps.refusals import require_named_things
from searchgrade.steps.spec import GradingSpec, gradings_for
from searchgrade.terminal import tell


def instances(task: str, config: Mapping[str, Any]) -> list[GradingSpec]:
    """Return the grading of `tuned` on each instance that the settings name."""
    gradings = gradings_for(task, {**config, "submission": "bundled:tuned"})
    require_named_things(gradings)
    return gradings


@contextmanager
def new_folder(folder: Path) -> Iterator[Path]:
    """Give a folder to fill, whose content moves into `folder` once the block has ended well."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise GradingError(f"{folder} exists and is not empty. Name a new folder.")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{folder.name}-", dir=folder.parent) as draft:
        yield Path(draft)
        folder.mkdir(exist_ok=True)
        for path in Path(draft).iterdir():
            shutil.move(path, folder)


def _copy(source: Path, target: Path) -> None:
    """Copy a file. Where the file system can, the two share their blocks until one is changed."""
    target.parent.mkdir(parents=True, exist_ok=True)
    command = ["cp", "--reflink=auto", "--dereference", "--", str(source), str(target)]
    if (copied := subprocess.run(command, capture_output=True, text=True)).returncode:
        raise GradingError(f"{source} could not be copied: {copied.stderr.strip()}")
    target.chmod(0o644)


@dataclass(frozen=True)
class Handout:
    """One instance of a task, with its public split and the manifest of the split that is graded."""

    request: Request[TaskSettings]
    public: PreparedTask[TaskSettings]
    graded: Manifest

    @classmethod
    def of(cls, grading: GradingSpec) -> Self:
        task, request = grading.task, grading.request.with_settings(split="public")
        tell(f"{grading.title.rpartition(' / ')[0]}: verifying the data")
        graded = verify(grading.request, task.data)
        public = PreparedTask(task, request, verify(request, task.data), grading.interpreter)
        return cls(grading.request, public, graded)

    def write_materials(self, folder: Path, start: str, app: str) -> None:
        """Write the data, the model, the check, and the start under that name. `app` is what is checked."""
        public, task = self.public, self.public.task
        for name, path in public.dataset.files.items():
            _copy(Path(path), folder / "data" / name)
        for inside, file in public.model_and_environment(None)[0].items():
            _copy(file, folder / "models" / Path(inside).relative_to(MODELS))
        if changed := public.dataset.changed_file():
            raise GradingError(f"{changed} changed while it was being copied. Run the command again.")
        if plain := task.briefing.start or task.baseline:
            task.submission(plain).copy_to(folder / start)
        (folder / start).mkdir(exist_ok=True)
        write_check(public, folder, app)

    def write_statement(self, folder: Path, workspace: Workspace) -> None:
        (folder / "instruction.md").write_text(
            statement(self.public, self.graded, workspace), encoding="utf-8"
        )

    def write(self, folder: Path) -> None:
        self.write_materials(folder, "app", "$here/app")
        self.write_statement(folder, Workspace(app="app", start="app", root="./"))
