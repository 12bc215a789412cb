"""Users' JSON Lines files: read, checked, and copied only if a submission could misread the original."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import orjson

from searchgrade.errors import GradingError
from searchgrade.formats.lines import MAX_ID_CHARACTERS, BadLine, Lines
from searchgrade.formats.writers import write_jsonl
from searchgrade.terminal import progress_bar

MAX_DEPTH = 64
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


def _loads(text: str) -> Any:
    """Parse JSON, and raise ValueError if it is nested deeper than what reads it later could follow."""
    value = orjson.loads(text)
    level = [value] if text.count("[") + text.count("{") > MAX_DEPTH else []
    for _ in range(MAX_DEPTH):
        if not level:
            return value
        inner = (item for one in level for item in (one.values() if type(one) is dict else one))
        level = [item for item in inner if type(item) in (list, dict)]
    if level:
        raise ValueError(f"lists and objects may be nested at most {MAX_DEPTH} levels deep")
    return value


class Records:
    """Iterates over (id, record) pairs. The id is under the first of `id_keys` that a record has."""

    def __init__(self, path: Path, id_keys: tuple[str, ...], shape: Shape = lambda record: record) -> None:
        self.path = path
        self.ids: dict[str, int] = {}
        """Each id so far, in order, with its line."""
        self._lines = Lines(path)
        self._id_keys = id_keys
        self._shape = shape
        self._changed = False

    def __iter__(self) -> Iterator[tuple[str, Record]]:
        # A later pass is a part of some work that shows its own progress.
        lines = progress_bar(self._lines, f"reading {self.path.name}", unit=" lines", disable=bool(self.ids))
        self.ids = {}
        for number, line in lines:
            try:
                name, record = self._parse(line)
            except orjson.JSONDecodeError as error:
                raise BadLine(self.path, number, f"this is not one JSON object ({error.msg})") from error
            except ValueError as error:
                raise BadLine(self.path, number, str(error)) from error
            if (first := self.ids.setdefault(name, number)) != number:
                raise BadLine(self.path, number, f"the id {name!r} is also on line {first}")
            yield name, record
        if not self.ids:
            raise GradingError(f"{self.path} is empty.")

    def _parse(self, line: str) -> tuple[str, Record]:
        given = _loads(line)
        if type(given) is not dict:
            raise ValueError("this is not a JSON object")
        key = key_of(given, *self._id_keys)
        record = self._shape(given | {key: as_id(given[key], f"`{key}`")})
        self._changed = self._changed or record != given
        return record[key], record

    def tidy_file(self, spare: Path) -> Path:
        """Return the file that was read if it is in the contract's form, or a copy at `spare` that is."""
        if self._lines.tidy and not self._changed:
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
