"""The documents that a query may not return: the one with its id, and those with its text."""

import unicodedata
from collections.abc import Iterable, Sequence


def normalise(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).split()).casefold()


class Exclusions:
    def __init__(self, doc_ids: Sequence[str], doc_texts: Iterable[str]) -> None:
        self._by_id: dict[str, list[int]] = {}
        self._by_text: dict[str, list[int]] = {}
        for row, (doc_id, text) in enumerate(zip(doc_ids, doc_texts, strict=True)):
            self._by_id.setdefault(doc_id, []).append(row)
            self._by_text.setdefault(normalise(text), []).append(row)

    def rows(self, query_id: str, query_text: str) -> set[int]:
        """The corpus rows excluded for this query."""
        return {*self._by_id.get(query_id, ()), *self._by_text.get(normalise(query_text), ())}
