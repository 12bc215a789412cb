"""Users' records in JSON Lines or Parquet, which are copied only if a submission could misread them."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import orjson

from searchgrade.errors import GradingError
from searchgrade.formats.lines import MAX_ID_CHARACTERS, BadLine, Lines
from searchgrade.formats.parquet_rows import is_parquet, parquet_rows
from searchgrade.formats.writers import write_jsonl
from searchgrade.terminal import progress_bar

MAX_DEPTH = 64
_STRING_OR_NAN = re.compile(r'("(?:[^"\\]++|\\.)*+"?)|NaN')
Record = dict[str, Any]
Shape = Callable[[Record], Record]
"""Gives a record in the contract's form, or raises ValueError with the cause."""


def as_id(value: Any, what: str) -> str:
    if type(value) is int:
        return str(value)
    if type(value) is not str or not 0 < len(value) <= MAX_ID_CHARACTERS:
        raise ValueError(
            f"{what} is {value!r:.60}, and must be a whole number or a string of 1 to "
            f"{MAX_ID_CHARACTERS} characters"
        )
    return value


def key_of(record: Record, *keys: str) -> str:
    for key in keys:
        if key in record:
            return key
    raise ValueError(f"there is no `{'` or `'.join(keys)}`")


def field(record: Record, key: str, kind: type) -> Any:
    value = record[key_of(record, key)]
    if type(value) is not kind:
        names = {str: "a string", list: "a list", int: "a whole number"}
        raise ValueError(f"`{key}` is {value!r:.60}, and must be {names[kind]}")
    return value


def _with_nan_as_null(text: str) -> Any:
    """Parse JSON as Python writes it, where pandas's missing values have become NaN."""
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        if "NaN" not in text:
            raise
        return orjson.loads(_STRING_OR_NAN.sub(lambda match: match[1] or "null", text))


def _loads(text: str) -> Any:
    """Parse JSON, and raise ValueError if it is nested deeper than what reads it later could follow."""
    value = _with_nan_as_null(text)
    level = [value] if text.count("[") + text.count("{") > MAX_DEPTH else []
    for _ in range(MAX_DEPTH):
        if not level:
            return value
        inner = (item for one in level for item in (one.values() if type(one) is dict else one))
        level = [item for item in inner if type(item) in (list, dict)]
    if level:
        raise ValueError(f"lists and objects may be nested at most {MAX_DEPTH} levels deep")
    return value


def objects(source: Lines, columns: Collection[str] | None = None) -> Iterator[tuple[int, Record]]:
    """Yield each numbered object of a JSON Lines file, or each row of a Parquet file with these columns."""
    if is_parquet(source.path):
        source.tidy = False
        yield from parquet_rows(source.path, columns)
        return
    for number, line in source:
        try:
            if type(value := _loads(line)) is not dict:
                raise ValueError("this is not a JSON object")
        except orjson.JSONDecodeError as error:
            cause = f"this is not one JSON object ({error.msg}). Each must be on one line: {line!r:.60}"
            raise BadLine(source.path, number, cause) from error
        except ValueError as error:
            raise BadLine(source.path, number, str(error)) from error
        source.tidy &= "NaN" not in line or None not in value.values()
        yield number, value


class Records:
    """Iterates over (id, record) pairs. The id is under the first of `id_keys` that a record has.

    With `only_fields`, no others matter, and a record that repeats an earlier one in those is passed over.
    """

    def __init__(
        self,
        files: Path | Sequence[Path],
        id_keys: tuple[str, ...],
        shape: Shape = lambda record: record,
        only_fields: tuple[str, ...] = (),
    ) -> None:
        self.files = [files] if isinstance(files, Path) else files
        self.path = self.files[0]
        self.ids: dict[str, int] = {}
        """Each id so far, in order, with its line, or with a hash of `only_fields` if those are given."""
        self.repeats: list[int] = []
        """The places among all records, from 0, of those that were passed over."""
        self._sources = [Lines(file) for file in self.files]
        self._id_keys, self._shape, self._fields = id_keys, shape, only_fields
        self._changed = False

    def __iter__(self) -> Iterator[tuple[str, Record]]:
        is_again = bool(self.ids)  # a later pass is a part of some work that shows its own progress
        self.ids, self.repeats, columns = {}, [], (*self._id_keys, *self._fields) if self._fields else None
        for source in self._sources:
            label = f"reading {source.path.name}"
            for number, given in progress_bar(
                objects(source, columns), label, unit=" lines", disable=is_again
            ):
                try:
                    name, record = self._shaped(given)
                    is_new = self._note(name, record, number)
                except ValueError as error:
                    raise BadLine(source.path, number, str(error)) from error
                if is_new:
                    yield name, record
        if not self.ids:
            raise GradingError(f"{self.path} is empty.")

    def _shaped(self, given: Record) -> tuple[str, Record]:
        key = key_of(given, *self._id_keys)
        record = self._shape(given | {key: as_id(given[key], f"`{key}`")})
        self._changed = self._changed or record != given
        return record[key], record

    def _note(self, name: str, record: Record, number: int) -> bool:
        """Say whether the id is new, and raise ValueError if it may not come again."""
        mark = hash(tuple([record.get(key) or "" for key in self._fields])) if self._fields else number
        if name not in self.ids:
            self.ids[name] = mark
            return True
        if self._fields and self.ids[name] == mark:
            self.repeats.append(len(self.ids) + len(self.repeats))
            return False
        where = "came before with another text" if self._fields else f"is also on line {self.ids[name]}"
        raise ValueError(f"the id {name!r} {where}")

    def tidy_file(self, spare: Path) -> Path:
        """Return the file that was read if it is in the contract's form, or a copy at `spare` that is."""
        if len(self.files) == 1 and self._sources[0].tidy and not (self._changed or self.repeats):
            return self.path
        write_jsonl(spare, (record for _, record in self))
        return spare

    def read_all(self) -> dict[str, Record]:
        return dict(iter(self))

    def read_ids(self) -> list[str]:
        return [name for name, _ in self]


def read_json(path: Path) -> Record:
    try:
        value = _loads("\n".join(line for _, line in Lines(path)))
    except orjson.JSONDecodeError as error:
        raise BadLine(path, error.lineno, f"this is not JSON ({error.msg})") from error
    except ValueError as error:
        raise GradingError(f"{path}: {error}.") from error
    if type(value) is not dict:
        raise GradingError(f"{path} must hold one JSON object.")
    return value
