"""What each task's data package provides, and the forms in which it hands data on."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from searchgrade.datasets.labels import Labels
from searchgrade.datasets.request import Request


@dataclass(frozen=True)
class Located:
    """Folders in the task's layout. They may lie apart, so that nothing large has to be copied."""

    corpus: Path
    public: Path
    hidden: Path | None
    notes: list[str] = field(default_factory=list)
    doc_vectors: Path | None = None


@dataclass(frozen=True)
class Split:
    contents: dict[str, bytes]
    """By query id, in order: what a submission is given of the query."""
    labels: Labels
    files: dict[str, Path]
    excluded: dict[str, list[str]] = field(default_factory=dict)


@dataclass(frozen=True)
class Checked:
    doc_ids: list[str]
    files: dict[str, Path]
    read_split: Callable[[Path, Path], Split]
    """Takes the split's folder, and one for tidy copies of its files."""
    models: dict[str, dict[str, Path]] = field(default_factory=dict)


@dataclass(frozen=True)
class Layout:
    generate: Callable[[Request], Located]
    import_beir: Callable[[Request, Path], Located]
    check: Callable[[Request, Located, Path], Checked]
    """Also takes a folder for tidy copies."""


def in_one_folder(folder: Path, notes: list[str] | None = None) -> Located:
    return Located(folder, folder / "validation", folder / "hidden", notes or [])
