"""What the grader takes from libraries that an author may lack. Tests hold each against the real one."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text:.20} is not a finite number")
    return number


def _whole(text: str) -> float:
    return int(text) if len(text) < 20 else _finite(text)


def loads(line: bytes) -> Any:
    """Parse JSON as strictly as orjson: in UTF-8, with finite numbers and without lone surrogates."""
    try:
        value = json.loads(line.decode(), parse_constant=_finite, parse_float=_finite, parse_int=_whole)
        if b"\\u" in line:
            json.dumps(value, ensure_ascii=False).encode()
    except (ValueError, RecursionError) as error:
        raise json.JSONDecodeError(getattr(error, "msg", str(error)), "", 0) from error
    return value


def _gain(grades: Sequence[int]) -> float:
    return sum(max(grade, 0) / math.log2(rank + 1) for rank, grade in enumerate(grades, 1))


def measure(name: str, grades: Mapping[str, int], ranking: Sequence[str]) -> float | None:
    """Return one query's value of a measure as ir_measures names it, or None if it is not known here."""
    kind, _, cutoff = name.partition("@")
    depth = int(cutoff) if cutoff else None
    found = [grades.get(doc, 0) for doc in ranking[:depth]]
    hits = sum(grade > 0 for grade in found)
    return {
        "Success": float(hits > 0),
        "R": hits / sum(grade > 0 for grade in grades.values()),
        "nDCG": _gain(found) / _gain(sorted(grades.values(), reverse=True)[:depth]),
    }.get(kind)
