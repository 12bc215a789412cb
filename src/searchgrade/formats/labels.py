"""Relevance labels: qrels in the forms of BEIR, TREC and MTEB, and ground_truth.jsonl."""

import csv
import functools
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from searchgrade.errors import GradingError
from searchgrade.formats import sheets
from searchgrade.formats.jsonl import Record, Records, as_id, field, objects
from searchgrade.formats.lines import BadLine, Lines

Labels = dict[str, dict[str, int]]
"""Grades by query id and document id."""

QRELS_SUFFIXES = (".tsv", ".txt", ".csv", ".trec", ".qrels", "")
_COLUMNS = {
    "query": ("queryid", "qid", "query", "topic", "topicid"),
    "document": (
        "corpusid",
        "docid",
        "documentid",
        "docno",
        "doc",
        "document",
        "pid",
        "cid",
        "did",
        "passageid",
    ),
    "grade": ("score", "relevance", "rel", "grade", "label", "judgment"),
}
# Also as a float is written, but not 1,000 or 1.000, which may be a thousand.
_GRADE = re.compile(r"([+-]?[0-9]{1,4})(?:[.,](?!000$)0+)?(?:[eE][+-]?0+)?")
_MAX_TITLE_LINES = 20


def _without_header(line: str) -> sheets.Header | None:
    for separator in sheets.SEPARATORS:
        cells = sheets.split(line, separator)
        # TREC's second column is an iteration, which nothing reads.
        is_trec = len(cells) == 4 and re.fullmatch(r"[Qq]?[0-9.]+", cells[1])
        if (len(cells) == 3 or is_trec) and _GRADE.fullmatch(cells[-1]):
            positions = {"query": 0, "document": len(cells) - 2, "grade": len(cells) - 1}
            return sheets.Header(" " if is_trec and separator == "\t" else separator, positions, len(cells))
    return None


def _require_grades(positions: Mapping[str, int], width: int) -> None:
    """Raise ValueError if there is no grade, but a column that could be one. Pairs alone are relevant."""
    if "grade" not in positions and width > 2:
        raise ValueError("no column is known to be the grade. Call it `score`, or keep only the two ids")


def _layout(path: Path, lines: list[tuple[int, str]]) -> tuple[sheets.Header, int]:
    """Return the columns, and how many lines stand above the first label."""
    for count, (number, line) in enumerate(lines[:_MAX_TITLE_LINES]):
        try:
            if header := sheets.as_header(line, _COLUMNS, {"query", "document"}):
                _require_grades(header.positions, header.width)
        except ValueError as error:
            raise BadLine(path, number, str(error)) from error
        if header:
            # A title may end in a number, as a label does. Labels have the header's own separator too.
            for earlier, text in lines[:count]:
                if _without_header(text) == header:
                    raise BadLine(
                        path, earlier, f"this is a label, but the header comes later, on line {number}"
                    )
            return header, count + 1
    if header := _without_header(lines[0][1]):
        return header, 0
    raise BadLine(
        path,
        lines[0][0],
        "expected the header `query-id corpus-id score`, a label in those three columns, or one in "
        "TREC's four",
    )


def _rows_of_sheet(path: Path) -> Iterator[tuple[int, Mapping[str, Any]]]:
    lines = list(sheets.filled(Lines(path)))
    if not lines:
        raise GradingError(f"{path} is empty.")
    # trec_eval takes "#" for a comment. An id may start with it too, so a line that is a label stays one.
    lines = [(number, line) for number, line in lines if not _is_comment(line)] or lines
    header, skipped = _layout(path, lines)
    for number, line in lines[skipped:]:
        try:
            yield number, header.cells(line)
        except ValueError as error:
            raise BadLine(path, number, str(error)) from error


@functools.lru_cache(16)
def _keys_of_columns(keys: tuple[str, ...]) -> dict[str, str]:
    keys = tuple(key for key in keys if not key.startswith("__index"))  # which pandas adds to Parquet
    if not (found := sheets.positions(keys, _COLUMNS, {"query", "document"})):
        raise ValueError(f"expected `query-id`, `corpus-id` and `score`, and found {', '.join(keys):.100}")
    _require_grades(found, len(keys))
    return {column: keys[at] for column, at in found.items()}


def _rows_of_records(path: Path) -> Iterator[tuple[int, Mapping[str, Any]]]:
    for number, record in objects(Lines(path)):
        try:
            yield number, {column: record[key] for column, key in _keys_of_columns(tuple(record)).items()}
        except ValueError as error:
            raise BadLine(path, number, str(error)) from error


def read_qrels(*files: Path) -> Labels:
    """Return the labels in sheets, JSON Lines or Parquet."""
    labels: Labels = {}
    for path in files:
        has_records = path.name.lower().removesuffix(".gz").endswith((".jsonl", ".parquet"))
        for number, cells in _rows_of_records(path) if has_records else _rows_of_sheet(path):
            try:
                query = as_id(cells["query"], "the query id")
                document = as_id(cells["document"], "the document id")
                if not (grade := _GRADE.fullmatch(str(cells.get("grade", 1)))):
                    raise ValueError(
                        f"the grade is {cells['grade']!r:.40}, and must be a whole number below 10000"
                    )
                if labels.setdefault(query, {}).setdefault(document, int(grade[1])) != int(grade[1]):
                    raise ValueError(f"an earlier line gives {query!r} and {document!r} another grade")
            except ValueError as error:
                raise BadLine(path, number, str(error)) from error
    return labels


def _is_comment(line: str) -> bool:
    return line.startswith("#") and (line[1:2] in " #" or not _without_header(line))


def write_qrels(path: Path, labels: Labels) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter="\t", lineterminator="\n")
        writer.writerow(("query-id", "doc-id", "score"))
        writer.writerows((query, *label) for query, grades in labels.items() for label in grades.items())


def ground_truth(path: Path) -> Records:
    def shape(record: Record) -> Record:
        relevant = field(record, "relevant_doc_ids", list)
        return record | {"relevant_doc_ids": [as_id(doc, "a relevant id") for doc in relevant]}

    return Records(path, ("query_id",), shape)


def labels_of(truth: Records) -> Labels:
    return {query: dict.fromkeys(record["relevant_doc_ids"], 1) for query, record in truth}
