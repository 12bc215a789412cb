"""Which data a grading asks for, and a key that changes whenever that data could."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from searchgrade.errors import GradingError
from searchgrade.formats.lines import find
from searchgrade.formats.parts import FOLDERS, record_files, visible_files
from searchgrade.settings.general import Settings
from searchgrade.settings.task import Stage, TaskSettings, absolute
from searchgrade.store import bundle, cache
from searchgrade.store.digests import digest_of, file_digest
from searchgrade.store.private import Key, private_folder, read_secret

# Of the files that the readers look for by name. In folders such as qrels/ they take a file of any name.
_DATA_SUFFIXES = {
    ".jsonl",
    ".json",
    ".tsv",
    ".csv",
    ".txt",
    ".trec",
    ".qrels",
    ".gz",
    ".f32",
    ".npy",
    ".parquet",
    "",
}
_MODEL_SUFFIXES = {".json", ".txt", ".model", ".safetensors", ".bin"}


class UnknownLayout(GradingError):
    """A dataset's folder is in no layout that searchgrade reads."""


class Origin(StrEnum):
    """Where data comes from. FOLDER is one in the task's own layout."""

    GENERATED = "generated"
    OFFICIAL = "official"
    FOLDER = "folder"
    BEIR = "beir"
    VECTORS = "vectors"


NAMED = {"demo": Origin.GENERATED, "full": Origin.GENERATED, "official": Origin.OFFICIAL}


def origin_of(dataset: str) -> Origin | None:
    """Return the kind of data that the `dataset` setting names, or None if it is of no known kind."""
    if dataset in NAMED:
        return NAMED[dataset]
    if (path := absolute(dataset)).is_file():
        return Origin.VECTORS
    if find(path, "validation"):
        return Origin.FOLDER
    return Origin.BEIR if record_files(path, "queries") else None


def model_files(folder: Path) -> dict[str, Path]:
    files = (path for path in visible_files(folder) if path.suffix in _MODEL_SUFFIXES)
    return {str(path.relative_to(folder)): path for path in files}


@dataclass(frozen=True)
class Request[S: TaskSettings]:
    """The data that one task is asked to grade on."""

    task: str
    settings: Settings
    options: S
    """The task's own settings."""
    data_code: str
    """A digest of the code that generates and imports the task's data, for the recipes of `derived`."""
    grader: str
    """A digest of all code and packages that run while data is verified."""
    used_folders: set[Path] = field(default_factory=set, compare=False)
    """What `derived` and `hidden_split` have returned, so that `clean` can tell which data is in use."""

    @property
    def folder(self) -> Path | None:
        """Return the user's own data, which for vectors alone is a file."""
        return None if self.settings.dataset in NAMED else absolute(self.settings.dataset)

    @property
    def lock(self) -> Path:
        return self.settings.assets_lock or bundle.ROOT / "assets.lock"

    @cached_property
    def origin(self) -> Origin:
        if origin := origin_of(self.settings.dataset):
            return origin
        raise UnknownLayout(
            f"{self.folder} has neither validation/ (the task's layout) nor queries.jsonl or queries.parquet "
            "(BEIR's). docs/data.md shows both."
        )

    @property
    def public_key(self) -> Key:
        return Key.public(self.settings.seed)

    @property
    def hidden_key(self) -> Key:
        """Return the key behind the hidden split.

        This is read each time and never kept, so that it cannot end up wherever a request does.
        """
        return read_secret(self.settings.secret).derive(self.task, self.settings.seed)

    @property
    def secret_digest(self) -> str | None:
        """Return None for data that stays as it is, and so owes nothing to the seed or the secret."""
        is_given = find(self.folder, "validation") if self.folder else self.origin is Origin.OFFICIAL
        return None if is_given else read_secret(self.settings.secret).digest

    def derived(self, kind: str, recipe: Any, make: Callable[[Path], object], *, again: bool = False) -> Path:
        """Return a folder in the cache, made once for each recipe. Anyone may see what it holds."""
        folder = self.settings.cache / self.task / f"{kind}-{digest_of(recipe)[:16]}"
        place = cache.writable(folder, self.settings.cache)
        if again or place == folder or not cache.is_intact(folder):
            folder = cache.made_once(place, make, again=again)
        self.used_folders.add(folder)
        return folder

    def hidden_split(self, recipe: Any, make: Callable[[Path, Key], object]) -> Path:
        """Return a folder that only this user can read, made once for each recipe, seed and secret."""
        key = self.hidden_key
        folder = private_folder() / self.task / f"hidden-{digest_of(recipe, key.digest)[:16]}"
        self.used_folders.add(folder)
        return cache.made_once(folder, lambda out: make(out, key))

    def _users_files(self) -> list[Path]:
        folders = [self.settings.hidden]
        named = [value for value in vars(self.options).values() if isinstance(value, Path)]
        if self.folder:
            folders += [self.folder, *(find(self.folder, name) for name in ("validation", "hidden"))]
            parts = filter(None, (find(self.folder, name) for name in FOLDERS))
            named += (
                [self.folder]
                if self.folder.is_file()
                else [file for one in parts for file in visible_files(one, "*")]
            )
        files = [path for folder in folders if folder for path in visible_files(folder, "*")]
        files = [path for path in files if path.suffix.lower() in _DATA_SUFFIXES] + named
        for model in self.options.models().values():
            files += model_files(absolute(model.model)).values()
        return files

    @cached_property
    def key(self) -> str:
        """Return a digest of all that decides the data. What cannot be read is for `verify` to report."""
        try:
            return self._key_now()
        except (GradingError, OSError) as error:
            return digest_of(str(error))

    def _key_now(self) -> str:
        secret = self.secret_digest
        files = [(path, file_digest(path)) for path in (*self._users_files(), self.lock)]
        return digest_of(
            (self.folder or self.settings.dataset, self.settings.hidden, self.settings.split, files),
            secret and (secret, self.settings.seed),
            self.options.of_stage(Stage.DATA),
            (self.settings.cache, private_folder(), self.grader),
        )

    def with_settings(self, **changes: Any) -> Self:
        """Return the request with other general settings."""
        return replace(self, settings=replace(self.settings, **changes), used_folders=set())

    def has_changed(self) -> bool:
        """Say whether the files are no longer those that `key` was taken from."""
        return self._key_now() != self.key
