"""Which data a grading asks for, and a key that changes whenever that data could."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import Any

from searchgrade import bundle
from searchgrade.datasets.text import find
from searchgrade.digests import digest_of, file_digest
from searchgrade.errors import GradingError
from searchgrade.files import made_once
from searchgrade.settings import Settings, Stage, absolute

_DATA_SUFFIXES = {".jsonl", ".json", ".tsv", ".csv", ".txt", ".trec", ".qrels", ".gz", ".f32", ".npy", ""}
_MODEL_SUFFIXES = {".json", ".txt", ".model", ".safetensors", ".bin"}


class Origin(StrEnum):
    GENERATED = "generated"
    OFFICIAL = "official"
    FOLDER = "folder"
    BEIR = "beir"


NAMED = {"demo": Origin.GENERATED, "full": Origin.GENERATED, "official": Origin.OFFICIAL}


def visible_files(folder: Path, pattern: str = "**/*") -> list[Path]:
    files = (path for path in folder.glob(pattern) if path.is_file())
    return sorted(
        path for path in files if not any(part[0] == "." for part in path.relative_to(folder).parts)
    )


def model_files(folder: Path) -> dict[str, Path]:
    files = (path for path in visible_files(folder) if path.suffix in _MODEL_SUFFIXES)
    return {str(path.relative_to(folder)): path for path in files}


@dataclass(frozen=True)
class Request:
    task: str
    settings: Settings

    @property
    def options(self) -> Any:
        return self.settings.of(self.task)

    @property
    def folder(self) -> Path | None:
        return None if self.settings.dataset in NAMED else absolute(self.settings.dataset)

    @property
    def lock(self) -> Path:
        return self.settings.assets_lock or bundle.ROOT / "assets.lock"

    @cached_property
    def origin(self) -> Origin:
        if self.folder is None:
            return NAMED[self.settings.dataset]
        if not self.folder.is_dir():
            raise GradingError(
                f"`dataset` must be {', '.join(NAMED)} or a folder, and {self.folder} is none."
            )
        if find(self.folder, "validation"):
            return Origin.FOLDER
        if find(self.folder, "queries.jsonl"):
            return Origin.BEIR
        raise GradingError(
            f"{self.folder} has neither validation/ (the task's layout) nor queries.jsonl (BEIR's). "
            "docs/data.md shows both."
        )

    def digest(self, path: Path) -> str:
        return file_digest(path, self.settings.cache)

    def folder_digest(self, folder: Path) -> str:
        return digest_of([(path.relative_to(folder), self.digest(path)) for path in visible_files(folder)])

    def derived(self, kind: str, recipe: Any, make: Callable[[Path], object]) -> Path:
        """A folder in the cache, made once for each recipe."""
        folder = self.settings.cache / self.task / f"{kind}-{digest_of(recipe)[:16]}"
        return made_once(folder, make, self.folder_digest)

    def _users_files(self) -> list[Path]:
        hidden = self.settings.hidden
        if hidden and not hidden.is_dir():
            raise GradingError(f"`hidden` names {hidden}, which is not a folder.")
        folders = [hidden]
        if self.folder:
            folders += [self.folder, *(find(self.folder, name) for name in ("validation", "hidden", "qrels"))]
        files = [path for folder in folders if folder for path in visible_files(folder, "*")]
        files = [path for path in files if path.suffix.lower() in _DATA_SUFFIXES]
        for model in self.options.models().values():
            files += model_files(absolute(model.model)).values()
        return files

    @cached_property
    def key(self) -> str:
        return digest_of(
            self.origin,
            self.folder or self.settings.dataset,
            self.settings.hidden,
            [(path, self.digest(path)) for path in self._users_files()],
            self.settings.seed if self.origin in (Origin.GENERATED, Origin.BEIR) else None,
            self.options.of_stage(Stage.DATA),
            self.digest(self.lock),
            self.settings.cache,
            bundle.data_code(self.task),
        )
