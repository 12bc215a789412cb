"""Small delimited tables as people save them: any usual separator, letter case or title above the header."""

import csv
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

SEPARATORS = ("\t", ";", ",", "|", " ")


def split(line: str, separator: str) -> list[str]:
    """Return the cells of a line, without the empty ones that a spreadsheet leaves at its end."""
    if separator == " ":
        return line.split()
    try:
        cells = [
            cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        ]
    except csv.Error:
        return [line]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def filled(lines: Iterable[tuple[int, str]]) -> Iterator[tuple[int, str]]:
    """Yield the lines, without those that hold only separators."""
    return ((number, line) for number, line in lines if line.strip('\t;,|" '))


@dataclass(frozen=True)
class Header:
    separator: str
    positions: dict[str, int]
    width: int

    def cells(self, line: str) -> dict[str, str]:
        cells = split(line, self.separator)
        if len(cells) > self.width:
            raise ValueError(f"there are {len(cells)} columns, where {self.width} are expected")
        return {name: cells[at] if at < len(cells) else "" for name, at in self.positions.items()}


def positions(
    names: Iterable[str], columns: Mapping[str, tuple[str, ...]], required: set[str]
) -> dict[str, int] | None:
    """Return where each known column stands among these names, or None if a required one is missing.

    `columns` gives each column's spellings, in lower case and without punctuation.
    """
    words = [re.sub(r"[\W_]", "", name).lower() for name in names]
    places = {name: [at for at, word in enumerate(words) if word in known] for name, known in columns.items()}
    if not all(places[name] for name in required):
        return None
    if twice := [name for name, found in places.items() if len(found) > 1]:
        raise ValueError(f"two columns could be the {twice[0]}; remove or rename one")
    return {name: found[0] for name, found in places.items() if found}


def as_header(line: str, columns: Mapping[str, tuple[str, ...]], required: set[str]) -> Header | None:
    """Return the header that this line is, if it is one."""
    for separator in SEPARATORS:
        if found := positions(cells := split(line, separator), columns, required):
            return Header(separator, found, len(cells))
    return None
