"""The split that is graded: which of its queries count, and whether a public file gives them away."""

from pathlib import Path
from typing import Any

import orjson
import pyarrow as pa
import pyarrow.compute as pc

from searchgrade.data.aliases import Aliases
from searchgrade.data.label_checks import counted, usable_labels
from searchgrade.data.source import CheckedCorpus, Content, Split
from searchgrade.errors import GradingError
from searchgrade.store.private import Key


def given_away(hidden: Split, public: Split, checked: CheckedCorpus) -> list[str]:
    """Return the hidden queries that are public too, under any id, or whose answers a public file lists."""
    repeated = checked.among(list(hidden.contents.values()), list(public.contents.values()))
    listed = (public.labels.keys() | checked.answered) - public.contents.keys()
    return [name for name, again in zip(hidden.contents, repeated, strict=True) if again or name in listed]


def _as_bytes(query_id: str, content: Content) -> bytes:
    return content if isinstance(content, bytes) else orjson.dumps({"query_id": query_id, **content})


def answerable(
    split: Split, checked: CheckedCorpus, source: Path, renaming: tuple[Aliases, Key] | None
) -> tuple[list[dict[str, Any]], list[str]]:
    """Return a row of tables.QUERIES for each query that can be answered, and notes on the others."""
    named = pa.array({doc for grades in split.labels.values() for doc in grades}, pa.string())
    known = pa.array(checked.doc_ids, pa.string())
    doc_ids = renaming[0].documents if renaming else set(known.filter(pc.is_in(known, named)).to_pylist())
    labels, notes = usable_labels(split.contents, split.labels, doc_ids, source)
    queries, barred = [], []
    for name, grades in labels.items():
        query_id, content = name, split.contents[name]
        if renaming:
            aliases, key = renaming
            query_id, grades = aliases.query(name, grades, key), aliases.grades(grades)
        excluded = checked.excluded(query_id, content)
        if all(doc in excluded for doc, grade in grades.items() if grade > 0):
            barred.append(name)
            continue
        row = {"query_id": query_id, "users_id": name, "content": _as_bytes(query_id, content)}
        queries.append(row | {"excluded": excluded, "doc_ids": list(grades), "grades": list(grades.values())})
    notes += counted(barred, "Queries left out because each relevant document has their own id or text")
    if not queries:
        raise GradingError(f"{source}: no query can be answered. {' '.join(notes)}")
    return queries, notes
