"""Putting the user's own ids back into a table, in place of the aliases that a submission saw."""

from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from searchgrade.data.manifest import Manifest
from searchgrade.data.request import Origin
from searchgrade.formats import tables


class UsersIds:
    def __init__(self, dataset: Manifest) -> None:
        files = {"query_id": "queries.parquet", "doc_id": "documents.parquet"}
        self._names = {
            column: tables.open_table(Path(dataset.folder, file)).read([column, "users_id"])
            for column, file in (files.items() if dataset.origin == Origin.BEIR else ())
        }

    def restore(self, table: pa.Table) -> pa.Table:
        for column, names in self._names.items():
            if column in table.column_names:
                # The table's few ids go into the hash table, and the corpus's millions are only scanned.
                used = names.filter(pc.is_in(names[column], table[column].combine_chunks()))
                ids = used["users_id"].take(pc.index_in(table[column], used[column].combine_chunks()))
                table = table.set_column(table.column_names.index(column), column, ids)
        return table
