"""Looking up the documents that an output names."""

from collections.abc import Iterable, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from searchgrade.harness.output import Ranking


class Documents:
    """The corpus's ids, held by Arrow: a dictionary of millions would cost seconds and gigabytes."""

    def __init__(self, ids: pa.ChunkedArray) -> None:
        self._ids = ids
        self._last: tuple[set[str], dict[str, int]] = set(), {}

    def ids(self, rows: Sequence[int]) -> list[str]:
        return [self._ids[row].as_py() for row in rows]

    def all_ids(self) -> list[str]:
        return list(self._ids.to_pylist())

    def rows(self, rankings: Iterable[Ranking]) -> dict[str, int]:
        """Return the corpus row of each returned id that has one."""
        wanted = {doc for ranking in rankings for doc in ranking.doc_ids}
        if not wanted <= self._last[0]:  # as a rule, each round returns the same documents
            rows = pc.indices_nonzero(pc.is_in(self._ids, pa.array(wanted, pa.string())))
            self._last = wanted, dict(zip(self._ids.take(rows).to_pylist(), rows.to_pylist(), strict=True))
        return self._last[1]
