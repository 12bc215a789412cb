"""What each task's data package provides, and the forms in which it hands data on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa

from searchgrade.data.aliases import Aliases
from searchgrade.data.request import Request
from searchgrade.formats.labels import Labels
from searchgrade.settings.task import TaskSettings

Content = bytes | dict[str, Any]
"""What a submission is given of a query, apart from its id: a vector's bytes, or the fields of its line."""


@dataclass(frozen=True)
class DataFolders:
    """Folders in the task's layout. They may lie apart, so that nothing large has to be copied."""

    corpus: Path
    public: Path
    hidden: Path | None
    notes: list[str] = field(default_factory=list)
    aliases: Aliases | None = None
    """Of an import. The corpus and the public split are written with them, and the hidden split is not."""
    doc_ids: pa.Array | None = None
    """Of a corpus that needs no check, as searchgrade has just written it. Millions fit in little memory."""


@dataclass(frozen=True)
class Split:
    """The public or the hidden queries, with their labels and the files that hold them."""

    contents: dict[str, Any]
    """The Content of each query, by its id, in order."""
    labels: Labels
    files: dict[str, Path]


@dataclass(frozen=True)
class CheckedCorpus:
    """A corpus that was found sound, and the functions that read and compare its splits."""

    doc_ids: list[str] | pa.Array
    files: dict[str, Path]
    read_split: Callable[[Path, Path], Split]
    """Takes the split's folder, and one for tidy copies of its files."""
    among: Callable[[Sequence[Any], Sequence[Any]], list[bool]]
    """Takes the contents of two splits, and says of each query of the first whether the second has it."""
    excluded: Callable[[str, Any], list[str]] = lambda query_id, content: []
    """The documents that a query may not return."""
    models: dict[str, dict[str, Path]] = field(default_factory=dict)
    answered: frozenset[str] = frozenset()
    """The ids of queries whose results stand in a public file other than the labels."""
    notes: list[str] = field(default_factory=list)
    encoders: dict[str, dict[str, Any]] = field(default_factory=dict)
    """For each of `models`, the ENCODER_SETTINGS with which it gives its true vectors."""


@dataclass(frozen=True)
class DataSource[S: TaskSettings]:
    """How a task gets data in its layout, and how it checks that."""

    generate: Callable[[Request[S]], DataFolders]
    import_beir: Callable[[Request[S], Path], DataFolders]
    check: Callable[[Request[S], DataFolders, Path], CheckedCorpus]
    """It also takes a folder for tidy copies."""
    import_vectors: Callable[[Request[S], Path], DataFolders] | None = None
    """It takes a `dataset` that is one file."""


def among_by(form: Callable[[Any], object]) -> Callable[[Sequence[Any], Sequence[Any]], list[bool]]:
    """Return an `among` for which two queries are the same if they have the same form."""

    def among(contents: Sequence[Any], others: Sequence[Any]) -> list[bool]:
        known = set(map(form, others))
        return [form(content) in known for content in contents]

    return among
