"""The graded queries with their labels, and the quality of rankings by them."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import orjson

from searchgrade.data.manifest import Manifest
from searchgrade.formats import tables
from searchgrade.formats.labels import Labels
from searchgrade.harness import quality
from searchgrade.harness.documents import Documents
from searchgrade.harness.output import Contract, check_documents, parse
from searchgrade.harness.rankings import Rankings

_OVERLAP_DEPTHS = (10, 100)
_REMEMBERED = 8


class AnswerKey:
    """What is needed to check and to grade an output. Equal outputs are checked and graded once."""

    def __init__(self, folder: Path, measures: Mapping[str, str]) -> None:
        self._folder, self._measures = folder, measures
        self.queries: list[dict[str, Any]] = tables.read_rows(folder / "queries.parquet")
        self.labels: Labels = {
            query["query_id"]: dict(zip(query["doc_ids"], query["grades"], strict=True))
            for query in self.queries
        }
        self.checked = functools.lru_cache(2)(self._checked)
        self.quality = functools.lru_cache(_REMEMBERED)(self._quality)
        self.overlaps = functools.lru_cache(_REMEMBERED)(self._overlaps)

    @functools.cached_property
    def documents(self) -> Documents:
        return Documents(tables.open_table(self._folder / "documents.parquet").read(["doc_id"])["doc_id"])

    def _checked(self, output: bytes, contract: Contract) -> Rankings:
        """Return the rankings in an output that answers all queries. Raises Rejection."""
        rankings = parse(output, list(self.labels), contract, orjson.loads)
        rows = self.documents.rows(rankings)
        for ranking, query in zip(rankings, self.queries, strict=True):
            check_documents(ranking, rows, contract, query["excluded"])
        return Rankings.of(rankings)

    def _quality(self, rankings: Rankings) -> dict[str, list[float]]:
        """Return each metric's values, in the order of the queries."""
        values = quality.per_query(self._measures, self.labels, rankings.ranked_ids)
        return {name: list(by_query.values()) for name, by_query in values.items()}

    def _overlaps(self, rankings: Rankings, reference: Rankings) -> dict[str, list[float]]:
        both = rankings.ranked_ids, reference.ranked_ids
        return {
            f"overlap_at_{depth}": [share for _, share in quality.overlaps(*both, list(self.labels), depth)]
            for depth in _OVERLAP_DEPTHS
        }


def answer_key(dataset: Manifest, measures: Mapping[str, str]) -> AnswerKey:
    """Return the dataset's answer key, which a process keeps from one step and one grading to the next."""
    return _answer_key(dataset.folder, dataset.digest, tuple(measures.items()))


@functools.lru_cache(1)
def _answer_key(folder: str, digest: str, measures: tuple[tuple[str, str], ...]) -> AnswerKey:
    return AnswerKey(Path(folder), dict(measures))
