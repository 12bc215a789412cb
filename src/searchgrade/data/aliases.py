"""The ids and the row order that a submission sees of an imported collection, in place of the user's own.

In many collections a query's id gives its answer away: `5a` is answered by `5b`, which is also the next row.
Here a document's id and place follow from its text alone, so they tell nothing that the text does not.
"""

import hashlib
import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from operator import itemgetter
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
    copies: dict[str, list[str]]
    """For each document whose text others have too, the aliases of all of them, by the user's id."""

    @classmethod
    def of(cls, texts: Iterable[tuple[str, str]], own_id_is_excluded: bool = False) -> Self:
        """Take the (id, text) of each document, in the user's order."""
        found = sorted((_hashed(text), _hashed(name), name, row) for row, (name, text) in enumerate(texts))
        named, copies = [], dict[str, list[str]]()
        for content, alike in itertools.groupby(found, key=itemgetter(0)):
            group = [
                (_hashed(f"{content}/{count}"), name, row) for count, (_, _, name, row) in enumerate(alike, 1)
            ]
            named += group
            if len(group) > 1 and content != _hashed(""):
                aliases = [f"x{alias}" for alias, _, _ in group]
                copies |= {name: aliases for _, name, _ in group}
        named.sort()
        documents = {name: f"x{alias}" for alias, name, _ in named}
        return cls(documents, [row for _, _, row in named], own_id_is_excluded, copies)

    def query(self, query_id: str, grades: Mapping[str, int], key: Key) -> str:
        # Where queries and documents are numbered apart, an equal id is chance, and must not bar the answer.
        if self.own_id_is_excluded and query_id in self.documents and grades.get(query_id, 0) <= 0:
            return self.documents[query_id]
        return f"x{key.hex('query id', query_id)[:_DIGITS]}"

    def grades(self, grades: Mapping[str, int]) -> dict[str, int]:
        """Return the labels of one query under the aliases, without those of documents that are missing.

        Nobody could tell a relevant document from a copy of it, so an unlabelled copy gets its grade.
        """
        own = {self.documents[doc]: grade for doc, grade in grades.items() if doc in self.documents}
        rising = sorted((grade, doc) for doc, grade in grades.items() if grade > 0 and doc in self.copies)
        return own | {copy: grade for grade, doc in rising for copy in self.copies[doc] if copy not in own}
