"""assets.lock, and downloads that resume and are checked against it."""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from searchgrade.data.download import download
from searchgrade.errors import GradingError
from searchgrade.store.cache import writable
from searchgrade.store.digests import file_digest
from searchgrade.store.files import folder_lock

_FORMAT_VERSION = 1


@dataclass(frozen=True)
class Source:
    type: str
    repo: str
    revision: str
    files: dict[str, tuple[int, str]]
    task: str | None = None
    folder: str | None = None

    @classmethod
    def read_all(cls, path: Path) -> list[Self]:
        try:
            lock = tomllib.loads(path.read_text(encoding="utf-8-sig"))
            if lock["format_version"] != _FORMAT_VERSION:
                raise GradingError(
                    f"{path} has format version {lock['format_version']}. Upgrade searchgrade."
                )
            pins = [
                {name: (int(size), sha) for name, (size, sha) in entry["files"].items()}
                for entry in lock["source"]
            ]
            return [
                cls(**entry | {"files": files}) for entry, files in zip(lock["source"], pins, strict=True)
            ]
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise GradingError(f"{path} is not a lock file ({error!r}). docs/data.md shows one.") from error

    def fetch(self, folder: Path, cache: Path) -> dict[str, Path]:
        """Return every pinned file, verified: from `folder`, else from Hugging Face's own cache, else
        downloaded.
        """
        from huggingface_hub import try_to_load_from_cache

        found, spare = {}, writable(folder, cache)
        with folder_lock(spare):
            for name in self.files:
                path = folder / name if (folder / name).exists() else spare / name
                if not path.exists() and self.type == "model":
                    cached = try_to_load_from_cache(self.repo, name, revision=self.revision)
                    path = Path(cached) if isinstance(cached, str) else path
                if not path.exists():
                    self._download(name, path)
                if difference := self._difference(name, path):
                    raise GradingError(f"{path} {difference}. Delete it, and it will be downloaded again.")
                found[name] = path
        return found

    def _difference(self, name: str, path: Path) -> str | None:
        size, sha256 = self.files[name]
        if (actual_size := path.stat().st_size) != size:
            return f"has {actual_size:,} bytes, and assets.lock says {size:,}"
        if (actual := file_digest(path)) != sha256:
            return f"has the SHA-256 {actual}, and assets.lock says {sha256}"
        return None

    def _download(self, name: str, path: Path) -> None:
        from huggingface_hub import hf_hub_url

        url = hf_hub_url(self.repo, name, subfolder=self.folder, repo_type=self.type, revision=self.revision)
        partial = path.with_name(f"{path.name}.partial")
        partial.parent.mkdir(parents=True, exist_ok=True)
        try:
            download(url, partial, self.files[name][0])
        except ConnectionError as error:
            raise GradingError(
                f"{name} of {self.repo} could not be downloaded: {error}\nRun the command again to resume, "
                f"or run the target `fetch` on a node with a network, or put the file at {path}."
            ) from error
        if difference := self._difference(name, partial):
            partial.unlink()
            raise GradingError(f"The download of {url} {difference}. It was discarded.")
        partial.replace(path)
