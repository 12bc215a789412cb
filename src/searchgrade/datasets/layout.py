"""What each task's data package provides, and the forms in which it hands data on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from searchgrade.datasets.aliases import Aliases
from searchgrade.datasets.labels import Labels
from searchgrade.datasets.request import Request

Content = bytes | dict[str, Any]
"""What a submission is given of a query, apart from its id: a vector's bytes, or the fields of its line."""


@dataclass(frozen=True)
class Located:
    """Folders in the task's layout. They may lie apart, so that nothing large has to be copied."""

    corpus: Path
    public: Path
    hidden: Path | None
    notes: list[str] = field(default_factory=list)
    aliases: Aliases | None = None
    """Of an import. The corpus and the public split are written with them, and the hidden split is not."""


@dataclass(frozen=True)
class Split:
    contents: dict[str, Any]
    """The Content of each query, by its id, in order."""
    labels: Labels
    files: dict[str, Path]


@dataclass(frozen=True)
class Checked:
    doc_ids: list[str]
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


@dataclass(frozen=True)
class Layout:
    generate: Callable[[Request], Located]
    import_beir: Callable[[Request, Path], Located]
    check: Callable[[Request, Located, Path], Checked]
    """Also takes a folder for tidy copies."""


def among_by(form: Callable[[Any], object]) -> Callable[[Sequence[Any], Sequence[Any]], list[bool]]:
    """Return an `among` for which two queries are the same if they have the same form."""

    def among(contents: Sequence[Any], others: Sequence[Any]) -> list[bool]:
        known = set(map(form, others))
        return [form(content) in known for content in contents]

    return among
