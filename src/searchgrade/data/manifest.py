"""A dataset that has been checked: what the sandbox may see, what is graded, and digests of it all."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from searchgrade.store.digests import digest_of, file_digest
from searchgrade.store.files import write_atomically

MANIFEST = "dataset.json"


@dataclass(frozen=True)
class Manifest:
    """The record of a verified dataset."""

    folder: str
    """Holds documents.parquet and the graded split's queries.parquet. Only the user may read it."""
    origin: str
    split: str
    digest: str
    documents: int
    queries: int
    files: dict[str, str]
    """The public files, by their names beneath /task/data."""
    models: dict[str, dict[str, str]]
    sha256: dict[str, str]
    """Of every file above, by path."""
    notes: list[str]
    made_folders: list[str]
    """The folders in the cache and in the private folder that were made for this data."""
    has_hidden_queries: bool = True
    """Whether the queries come from a hidden split. One that a public file partly gives away still is."""
    encoders: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The ENCODER_SETTINGS of each model."""

    @property
    def public_digest(self) -> str:
        """Return a digest of all that a submission finds beneath /task/data."""
        return digest_of({name: self.sha256[path] for name, path in self.files.items()})

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(**json.loads((folder / MANIFEST).read_bytes()))

    def save(self, folder: Path) -> None:
        write_atomically(folder / MANIFEST, json.dumps(asdict(self), indent=2).encode())

    def changed_file(self) -> Path | None:
        """Return a file that is no longer as it was verified, if there is one."""
        for name, digest in self.sha256.items():
            if not (path := Path(name)).is_file() or file_digest(path) != digest:
                return path
        return None
