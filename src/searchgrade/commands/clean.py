"""`searchgrade clean`: what the history, old indexes and unused data cost, and removing them."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, nullcontext
from pathlib import Path

from searchgrade.errors import GradingError
from searchgrade.results.history import HISTORY
from searchgrade.results.published import OWN_STEPS, REPLAY, STEPS
from searchgrade.settings.loading import read_settings
from searchgrade.settings.task import absolute
from searchgrade.store import bundle
from searchgrade.store.files import folder_lock, remove
from searchgrade.store.locks import lock_in, locked
from searchgrade.store.private import private_folder
from searchgrade.tasks import general_settings, task_names

KINDS = {
    "history": "results that newer ones have replaced",
    "indexes": "frozen submissions and indexes of no current result",
    "data": "made data and baselines that no current result uses",
}
# Only what searchgrade itself named is ever removed: not downloads, and not the secret.
_DERIVED = re.compile(r"[\w-]+-[0-9a-f]{16}(-[0-9a-f]{8})?")


def _used_data(steps: Iterable[Path]) -> set[Path]:
    used: set[Path] = set()
    for saved in (json.loads(file.read_bytes()) for folder in steps for file in folder.glob(REPLAY)):
        files = [Path(path) for path in saved["dataset"]["sha256"]]
        folders = [*saved["dataset"].get("made_folders", ()), *filter(None, [saved.get("baseline")])]
        used.update(
            Path(path).resolve()
            for path in (*folders, *(parent for file in files for parent in file.parents))
        )
    return used


def _find(results: list[Path], cache: Path) -> dict[str, list[Path]]:
    current = {link.resolve() for folder in results for link in folder.glob(f"*/*/[!.]*/{STEPS}")}
    used, homes = _used_data(current), (cache, private_folder(), private_folder() / "cache")
    steps = (folder for one in results for folder in one.glob(f"*/*/{OWN_STEPS}/*"))
    derived = (folder for home in homes for task in task_names() for folder in home.glob(f"{task}/*"))
    return {
        "history": [folder for one in results for folder in one.glob(f"*/*/{HISTORY}/*/*")],
        "indexes": [folder for folder in steps if folder.is_dir() and folder.resolve() not in current],
        "data": [
            folder for folder in derived if _DERIVED.fullmatch(folder.name) and folder.resolve() not in used
        ],
    }


def _statuses(folders: Iterable[Path]) -> Iterator[os.stat_result]:
    for parent, _, names in (found for folder in folders for found in os.walk(folder)):
        yield from (os.lstat(os.path.join(parent, name)) for name in names)


def _disk_bytes(folders: Iterable[Path]) -> int:
    return 512 * sum(
        {(status.st_dev, status.st_ino): status.st_blocks for status in _statuses(folders)}.values()
    )


def main(kinds: list[str], results: list[Path], cache: Path | None) -> int:
    if unknown := set(kinds) - KINDS.keys():
        raise GradingError(
            f"There is no kind {unknown.pop()!r} to remove. The kinds are: {', '.join(KINDS)}."
        )
    settings = general_settings(read_settings(bundle.CONFIG))
    results = sorted({absolute(folder).resolve() for folder in results or [settings.results]})
    if missing := [folder for folder in results if not folder.is_dir()]:
        raise GradingError(f"{missing[0]} is not a folder. Name the results with --results.")
    with ExitStack() as stack:
        for folder in results if kinds else ():
            stack.enter_context(locked(lock_in(folder), f"the gradings that are writing to {folder}"))
        for kind, folders in _find(results, absolute(cache or settings.cache)).items():
            size = f"{_disk_bytes(folders) / 2**20:10,.1f} MiB in {len(folders):4,} folders"
            for folder in folders if kind in kinds else ():
                with folder_lock(folder) if kind == "data" else nullcontext():
                    remove(folder)
            print(f"{kind:8}{size}  {'removed' if kind in kinds else KINDS[kind]}")
    if not kinds:
        print("\nNothing was removed. To remove kinds, name them: searchgrade clean history indexes data")
    return 0
