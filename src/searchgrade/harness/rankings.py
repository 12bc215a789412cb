"""The valid answers of one contestant in one round, as a table."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Self
from weakref import WeakValueDictionary

import pyarrow as pa
import pyarrow.parquet as pq

from searchgrade.formats import tables
from searchgrade.harness.output import Ranking
from searchgrade.harness.quality import RankedIds
from searchgrade.store.files import write_atomically

_SCHEMA = pa.schema([tables.RANKINGS.field(name) for name in ("query_id", "rank", "doc_id", "score")])

_in_memory: WeakValueDictionary[str, Rankings] = WeakValueDictionary()


class Rankings:
    """Rankings held as the bytes of a Parquet file. Rounds often agree, and then compare equal."""

    def __init__(self, parquet: bytes) -> None:
        self.parquet = parquet
        self.digest = hashlib.sha256(parquet).hexdigest()
        _in_memory[self.digest] = self

    @staticmethod
    def load(file: Path) -> Rankings:
        """Return the rankings that `save` wrote. Those that this process still holds are not read again."""
        return _in_memory.get(file.stem) or Rankings(file.read_bytes())

    def save(self, folder: Path) -> str:
        """Write a file that is named by its digest, unless the folder has it. Returns its name."""
        if not (file := folder / f"{self.digest}.parquet").exists():
            write_atomically(file, self.parquet)
        return file.name

    @classmethod
    def of(cls, rankings: Sequence[Ranking]) -> Self:
        query_ids, ranks, doc_ids, scores = list[str](), list[int](), list[str](), list[float]()
        for ranking in rankings:
            query_ids += [ranking.query_id] * len(ranking.doc_ids)
            ranks += range(1, len(ranking.doc_ids) + 1)
            doc_ids += ranking.doc_ids
            scores += ranking.scores
        table, file = pa.table([query_ids, ranks, doc_ids, scores], _SCHEMA), pa.BufferOutputStream()
        pq.write_table(table, file, use_dictionary=["query_id", "rank"], write_statistics=False)
        made = cls(file.getvalue().to_pybytes())
        made.table, made.ranked_ids = table, {ranking.query_id: ranking.doc_ids for ranking in rankings}
        return made

    @cached_property
    def table(self) -> pa.Table:
        return pq.ParquetFile(pa.BufferReader(self.parquet)).read(use_threads=False)

    @cached_property
    def ranked_ids(self) -> RankedIds:
        found = defaultdict(list)
        for query_id, doc_id in zip(
            *(self.table[name].to_pylist() for name in ("query_id", "doc_id")), strict=True
        ):
            found[query_id].append(doc_id)
        return found

    def __hash__(self) -> int:
        return hash(self.digest)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Rankings) and other.digest == self.digest
