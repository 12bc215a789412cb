"""Reading a collection of texts in BEIR's layout or one like it, and splitting its queries."""

import random
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from searchgrade.data.aliases import Aliases
from searchgrade.data.label_checks import usable_labels
from searchgrade.data.request import Request
from searchgrade.errors import GradingError
from searchgrade.formats.jsonl import Record, Records, Shape, field
from searchgrade.formats.labels import read_qrels
from searchgrade.formats.parts import label_files, record_files
from searchgrade.portable.exclusion import normalise
from searchgrade.settings.task import TaskSettings
from searchgrade.store.digests import digest_of, file_digest
from searchgrade.store.private import Key

DOC_ID_KEYS = ("_id", "id", "doc_id")
QUERY_ID_KEYS = ("_id", "query_id", "id")


@dataclass(frozen=True)
class Query:
    query_id: str
    text: str
    grades: dict[str, int]
    """Empty if the collection has no labels."""

    @property
    def relevant(self) -> list[str]:
        return [doc for doc, grade in self.grades.items() if grade > 0]

    def under(self, aliases: Aliases, key: Key) -> Query:
        """Return the query with the ids that a submission sees."""
        return Query(aliases.query(self.query_id, self.grades, key), self.text, aliases.grades(self.grades))


def with_text(record: Record) -> Record:
    field(record, "text", str)
    if record.get("title") is not None:
        field(record, "title", str)
    return record


def _with_title_or_text(record: Record) -> Record:
    """Return a document whose text is a string. Tables give null or NaN for an empty one."""
    if "text" in record or "title" in record:
        record = record | {"text": ""} if record.get("text") is None else record
    return with_text(record)


def _records(folder: Path, name: str, id_keys: tuple[str, ...], shape: Shape) -> Records:
    if not (files := record_files(folder, name)):
        raise GradingError(f"{folder} has no {name}.jsonl or {name}.parquet. docs/data.md shows the layouts.")
    return Records(files, id_keys, shape, only_fields=("title", "text"))


def documents(folder: Path) -> Records:
    return _records(folder, "corpus", DOC_ID_KEYS, _with_title_or_text)


def query_records(folder: Path) -> Records:
    return _records(folder, "queries", QUERY_ID_KEYS, with_text)


def titled(document: Record) -> str:
    return f"{document.get('title') or ''} {document['text']}".strip()


def aliases_of(documents: Records, own_id_is_excluded: bool = False) -> Aliases:
    return Aliases.of(((name, titled(record)) for name, record in documents), own_id_is_excluded)


def files_digest(files: Iterable[Path]) -> str:
    """Return a digest of a table's files. That of a single file is its own."""
    first, *others = map(file_digest, files)
    return digest_of(first, others) if others else first


def recipe(request: Request[TaskSettings], folder: Path) -> str:
    """Return a digest of what decides an import's splits, but for the secret, code and models."""
    files = (*record_files(folder, "corpus"), *record_files(folder, "queries"), *label_files(folder)[0])
    sizes = (request.options.queries, request.options.public_queries)
    return digest_of(files_digest(files), request.settings.seed, sizes)


def all_queries(folder: Path, doc_ids: Container[str], seed: int) -> tuple[list[Query], list[str]]:
    """Return the queries in an order that the seed decides, and notes on those that are left out.

    If the folder has labels, those are left out that have no relevant document.
    """
    texts, (files, notes) = (
        {name: record["text"] for name, record in query_records(folder)},
        label_files(folder),
    )
    labels: dict[str, dict[str, int]] = {name: {} for name in texts}
    if files:
        labels, left_out = usable_labels(texts, read_qrels(*files), doc_ids, files[0])
        notes += left_out
    queries = [Query(name, texts[name], labels[name]) for name in sorted(labels)]
    random.Random(seed).shuffle(queries)
    return queries, notes


def distinct_queries(folder: Path, doc_ids: Container[str], seed: int) -> tuple[list[Query], list[str]]:
    """Return one query of each text, or a public query could give a hidden one away."""
    queries, notes = all_queries(folder, doc_ids, seed)
    distinct = {normalise(query.text): query for query in sorted(queries, key=lambda query: query.query_id)}
    if repeats := len(queries) - len(distinct):
        notes.append(f"{repeats:,} queries repeat another's text, and are left out.")
    random.Random(seed).shuffle(queries := list(distinct.values()))
    return queries, notes


def public_count(usable: int, public: int, hidden: int) -> int:
    """Return the public split's size. If there are too few queries, both splits shrink by one factor."""
    if usable < 2:
        raise GradingError(f"Only {usable} of the queries can be used, and each of two splits needs one.")
    return min(public, max(1, usable * public // (public + hidden)), usable - 1)


def public_share[T](usable: Sequence[T], request: Request[TaskSettings]) -> Sequence[T]:
    return usable[: public_count(len(usable), request.options.public_queries, request.options.queries)]


def hidden_candidates(pool: Sequence[Query], public_ids: Iterable[str], key: Key) -> list[Query]:
    """Return the queries that are not public, in an order that the secret decides."""
    public = set(public_ids)
    others = (query for query in pool if query.query_id not in public)
    return sorted(others, key=lambda query: key.number("order", query.query_id))
