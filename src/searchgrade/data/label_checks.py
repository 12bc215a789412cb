"""Which labels can count, with a note on each kind that cannot."""

from collections.abc import Collection, Container
from pathlib import Path

from searchgrade.errors import GradingError
from searchgrade.formats.labels import Labels


def counted(names: Collection[str], what: str) -> list[str]:
    """Return a note with the number and a few examples, or none if there are no names."""
    examples = ", ".join(repr(name) for name, _ in zip(names, range(5), strict=False))
    return [f"{what}: {len(names):,} ({examples}{', ...' if len(names) > 5 else ''})."] if names else []


def usable_labels(
    query_ids: Collection[str], labels: Labels, doc_ids: Container[str], source: Path
) -> tuple[Labels, list[str]]:
    """Return the labels of the queries that have a relevant document in the corpus, in the queries' order."""
    missing = [doc for query in query_ids for doc in labels.get(query, ()) if doc not in doc_ids]
    present = {
        query: {doc: grade for doc, grade in labels.get(query, {}).items() if doc in doc_ids}
        for query in query_ids
    }
    usable = {query: grades for query, grades in present.items() if max(grades.values(), default=0) > 0}
    notes = [
        *counted(missing, "Labels that name a document that is not in the corpus, and are ignored"),
        *counted([query for query in labels if query not in present], "Labelled queries that do not exist"),
        *counted(
            [query for query in query_ids if query not in usable], "Queries left out for want of a label"
        ),
    ]
    if not usable:
        raise GradingError(f"{source}: no query has a relevant document in the corpus. {' '.join(notes)}")
    return usable, notes
