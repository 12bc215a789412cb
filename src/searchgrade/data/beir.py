"""Reading a folder in BEIR's layout, and splitting its queries."""

import random
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from searchgrade.data.aliases import Aliases
from searchgrade.data.label_checks import usable_labels
from searchgrade.data.request import Request, visible_files
from searchgrade.errors import GradingError
from searchgrade.formats.jsonl import Record, Records, field
from searchgrade.formats.labels import QRELS_SUFFIXES, read_qrels
from searchgrade.formats.lines import find, require
from searchgrade.portable.exclusion import normalise
from searchgrade.settings.task import TaskSettings
from searchgrade.store.digests import digest_of, file_digest
from searchgrade.store.private import Key

T = TypeVar("T")
DOC_ID_KEYS = ("id", "_id", "doc_id")
QUERY_ID_KEYS = ("query_id", "_id", "id")


@dataclass(frozen=True)
class Query:
    query_id: str
    text: str
    grades: dict[str, int]

    @property
    def relevant(self) -> list[str]:
        return [doc for doc, grade in self.grades.items() if grade > 0]

    def under(self, aliases: Aliases, key: Key) -> "Query":
        """Return the query with the ids that a submission sees."""
        return Query(aliases.query(self.query_id, self.grades, key), self.text, aliases.grades(self.grades))


def with_text(record: Record) -> Record:
    field(record, "text", str)
    if record.get("title") is not None:
        field(record, "title", str)
    return record


def documents(folder: Path) -> Records:
    return Records(require(folder, "corpus.jsonl"), DOC_ID_KEYS, with_text)


def titled(document: Record) -> str:
    return f"{document.get('title') or ''} {document['text']}".strip()


def aliases_of(documents: Records, own_id_is_excluded: bool = False) -> Aliases:
    return Aliases.of(((name, titled(record)) for name, record in documents), own_id_is_excluded)


def qrels_file(folder: Path) -> Path:
    inner = find(folder, "qrels")
    if inner and inner.is_dir():
        names = (split + suffix for split in ("test", "dev", "train") for suffix in QRELS_SUFFIXES)
        files = visible_files(inner, "*")
        return files[0] if len(files) == 1 else require(inner, *names)
    if found := find(folder, *(f"qrels{suffix}" for suffix in QRELS_SUFFIXES)):
        return found
    raise GradingError(f"{folder} has no qrels/test.tsv or qrels.tsv. docs/data.md shows the layouts.")


def recipe(request: Request[TaskSettings], folder: Path) -> str:
    """Return a digest of what decides an import's splits, but for the secret, code and models."""
    files = (require(folder, "corpus.jsonl"), require(folder, "queries.jsonl"), qrels_file(folder))
    sizes = (request.options.queries, request.options.public_queries)
    return digest_of([file_digest(file) for file in files], request.settings.seed, sizes)


def query_texts(folder: Path) -> dict[str, str]:
    records = Records(require(folder, "queries.jsonl"), QUERY_ID_KEYS, with_text)
    return {name: record["text"] for name, record in records}


def labelled_queries(folder: Path, doc_ids: Container[str], seed: int) -> tuple[list[Query], list[str]]:
    """Return the queries with a relevant document, in an order that the seed decides, and notes on the
    others.
    """
    texts, qrels = query_texts(folder), qrels_file(folder)
    labels, notes = usable_labels(texts, read_qrels(qrels), doc_ids, qrels)
    # One of each text, or a public query could give a hidden one away.
    distinct = {normalise(texts[name]): Query(name, texts[name], labels[name]) for name in sorted(labels)}
    if repeats := len(labels) - len(distinct):
        notes.append(f"{repeats:,} queries repeat another's text, and are left out.")
    queries = list(distinct.values())
    random.Random(seed).shuffle(queries)
    return queries, notes


def public_share(usable: Sequence[T], request: Request[TaskSettings]) -> Sequence[T]:
    """Return the public split. With fewer queries than both splits ask for, both shrink by one factor."""
    public, hidden = request.options.public_queries, request.options.queries
    if len(usable) < 2:
        raise GradingError(
            f"Only {len(usable)} of the queries can be used, and each of two splits needs one."
        )
    if len(usable) < public + hidden:
        public = min(max(1, len(usable) * public // (public + hidden)), len(usable) - 1)
    return usable[:public]


def hidden_candidates(pool: Sequence[Query], public_ids: Iterable[str], key: Key) -> list[Query]:
    """Return the queries that are not public, in an order that the secret decides."""
    public = set(public_ids)
    others = (query for query in pool if query.query_id not in public)
    return sorted(others, key=lambda query: key.number("order", query.query_id))
