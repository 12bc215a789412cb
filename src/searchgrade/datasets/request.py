"""Which data a grading asks for, and a key that changes whenever that data could."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import Any

from searchgrade import bundle
from searchgrade.datasets import cache
from searchgrade.datasets.text import find
from searchgrade.digests import digest_of, file_digest
from searchgrade.errors import GradingError
from searchgrade.private import Key, private_folder, read_secret
from searchgrade.sandbox.interpreter import describe
from searchgrade.settings import Settings, Stage, absolute

# Of the files that the readers look for by name. In qrels/ they take a file of any name.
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
        if find(self.folder, "validation"):
            return Origin.FOLDER
        if find(self.folder, "queries.jsonl"):
            return Origin.BEIR
        raise GradingError(
            f"{self.folder} has neither validation/ (the task's layout) nor queries.jsonl (BEIR's). "
            "docs/data.md shows both."
        )

    @property
    def public_key(self) -> Key:
        return Key.public(self.settings.seed)

    @property
    def hidden_key(self) -> Key:
        """This is read each time and never kept, because Snakemake writes a request into its jobs' files."""
        return read_secret(self.settings.secret).derive(self.task, self.settings.seed)

    @property
    def secret_digest(self) -> str | None:
        """Return None for data that stays as it is, and so owes nothing to the seed or the secret."""
        is_given = find(self.folder, "validation") if self.folder else self.origin is Origin.OFFICIAL
        return None if is_given else read_secret(self.settings.secret).digest

    def derived(self, kind: str, recipe: Any, make: Callable[[Path], object]) -> Path:
        """Return a folder in the cache, made once for each recipe. Anyone may see what it holds."""
        folder = self.settings.cache / self.task / f"{kind}-{digest_of(recipe)[:16]}"
        place = cache.writable(folder, self.settings.cache)
        return folder if place != folder and cache.is_intact(folder) else cache.made_once(place, make)

    def hidden_split(self, recipe: Any, make: Callable[[Path, Key], object]) -> Path:
        """Return a folder that only this user can read, made once for each recipe, seed and secret."""
        key = self.hidden_key
        folder = private_folder() / self.task / f"hidden-{digest_of(recipe, key.digest)[:16]}"
        return cache.made_once(folder, lambda out: make(out, key))

    def _users_files(self) -> list[Path]:
        folders, labels = [self.settings.hidden], []
        if self.folder:
            folders += [self.folder, *(find(self.folder, name) for name in ("validation", "hidden"))]
            labels = visible_files(qrels, "*") if (qrels := find(self.folder, "qrels")) else []
        files = [path for folder in folders if folder for path in visible_files(folder, "*")]
        files = [path for path in files if path.suffix.lower() in _DATA_SUFFIXES] + labels
        for model in self.options.models().values():
            files += model_files(absolute(model.model)).values()
        return files

    @cached_property
    def key(self) -> str:
        secret = self.secret_digest
        return digest_of(
            self.folder or self.settings.dataset,
            self.settings.hidden,
            [(path, file_digest(path)) for path in self._users_files()],
            secret and (secret, self.settings.seed),
            self.options.of_stage(Stage.DATA),
            file_digest(self.lock),
            (self.settings.cache, private_folder()),
            (bundle.verifying_code(self.task), describe().digest),
        )
