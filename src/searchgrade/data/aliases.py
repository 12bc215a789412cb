"""The ids and the row order that a submission sees of an imported collection, in place of the user's own.

In many collections a query's id gives its answer away: `5a` is answered by `5b`, which is also the next row.
Here a document's id and place follow from its text alone, so they tell nothing that the text does not.
"""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

from searchgrade.store.private import Key

_DIGITS = 24


def _hashed(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:_DIGITS]


@dataclass(frozen=True)
class Aliases:
    documents: dict[str, str]
    """Each document's alias, by the user's id, in the order that submissions see."""
    source_rows: list[int]
    """For each of those, its row in the user's corpus."""
    own_id_is_excluded: bool
    """Whether the task bars the document that has the query's id, so that the two need one alias."""

    @classmethod
    def of(cls, texts: Iterable[tuple[str, str]], own_id_is_excluded: bool = False) -> Self:
        """Take the (id, text) of each document, in the user's order."""
        found = sorted((_hashed(text), _hashed(name), name, row) for row, (name, text) in enumerate(texts))
        copies: Counter[str] = Counter()
        named = []
        for content, _, name, row in found:
            copies[content] += 1
            named.append((_hashed(f"{content}/{copies[content]}"), name, row))
        named.sort()
        documents = {name: f"x{alias}" for alias, name, _ in named}
        return cls(documents, [row for _, _, row in named], own_id_is_excluded)

    def query(self, query_id: str, grades: Mapping[str, int], key: Key) -> str:
        # Where queries and documents are numbered apart, an equal id is chance, and must not bar the answer.
        if self.own_id_is_excluded and query_id in self.documents and grades.get(query_id, 0) <= 0:
            return self.documents[query_id]
        return f"x{key.hex('query id', query_id)[:_DIGITS]}"

    def grades(self, grades: Mapping[str, int]) -> dict[str, int]:
        """Return the labels of one query under the aliases, without those of documents that are missing."""
        return {self.documents[doc]: grade for doc, grade in grades.items() if doc in self.documents}
