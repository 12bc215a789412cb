"""`searchgrade new`: a standalone copy of a bundled submission."""

import shlex
from pathlib import Path

from searchgrade.errors import GradingError
from searchgrade.tasks import task_named


def main(task: str, folder: Path, source: str) -> int:
    if source not in (names := task_named(task).bundled):
        raise GradingError(f"The bundled {task} submissions are: {', '.join(names)}.")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise GradingError(f"{folder} exists and is not empty. Name a new folder.")
    task_named(task).submission(source).copy_to(folder)
    command = ["searchgrade", "run", f"reward_{task}", "--config", f"submission={folder.absolute()}"]
    print(f"Copied {source} to {folder}. Grade it with:\n  {shlex.join(command)}")
    return 0
