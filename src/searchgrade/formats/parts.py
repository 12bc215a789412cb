"""Finding the corpus, the queries and the labels in a folder, as BEIR, MTEB and Hugging Face lay them out."""

import re
from pathlib import Path

from searchgrade.errors import GradingError
from searchgrade.formats.labels import QRELS_SUFFIXES
from searchgrade.formats.lines import find

_RECORD_SUFFIXES = (".jsonl", ".parquet")
_SPLITS = ("test", "dev", "train", "validation")
_FOLDERS_OF_LABELS = ("qrels", "default", "data")
"""MTEB keeps labels in a folder of any of these names."""
FOLDERS = ("corpus", "queries", *_FOLDERS_OF_LABELS)
_SHARD = re.compile(r"-(\d+)-of-(\d+)(-[0-9a-f]+)?$")


def visible_files(folder: Path, pattern: str = "**/*") -> list[Path]:
    files = (path for path in folder.glob(pattern) if path.is_file())
    return sorted(
        path for path in files if not any(part[0] == "." for part in path.relative_to(folder).parts)
    )


def _tables(folder: Path | None, suffixes: tuple[str, ...] | None) -> dict[str, list[Path]]:
    """Return the files of each table in a folder, by its name without the suffix and the shard's number."""
    tables: dict[str, list[Path]] = {}
    for file in visible_files(folder, "*") if folder else ():
        plain = Path(file.name.lower().removesuffix(".gz"))
        if suffixes is None or plain.suffix in suffixes:
            tables.setdefault(_SHARD.sub("", plain.stem), []).append(file)
    return tables


def _whole(files: list[Path]) -> list[Path]:
    """Return the files of one table, unless there are two versions of it or a shard is missing."""
    shards = [_SHARD.search(Path(file.name.lower().removesuffix(".gz")).stem) for file in files]
    if len(files) > 1 and not all(shards):
        raise GradingError(f"{files[0].parent} has both {files[0].name} and {files[1].name}. Remove one.")
    if shards[0] and int(shards[0][2]) != len(files):
        raise GradingError(
            f"{files[0]} is one of {int(shards[0][2])} parts, and its folder has {len(files)}."
        )
    return files


def record_files(folder: Path, name: str) -> list[Path]:
    """Return the files that hold the `corpus` or the `queries`, or none."""
    if file := find(folder, *(name + suffix for suffix in _RECORD_SUFFIXES)):
        return [file]
    if shards := _tables(folder, _RECORD_SUFFIXES).get(name):
        return _whole(shards)
    return [
        file for files in _tables(find(folder, name), _RECORD_SUFFIXES).values() for file in _whole(files)
    ]


def label_files(folder: Path) -> tuple[list[Path], list[str]]:
    """Return the files of the labels, or none if nothing looks like them, and a note on any choice."""
    suffixes = (*QRELS_SUFFIXES, *_RECORD_SUFFIXES)
    for name in _FOLDERS_OF_LABELS:
        inner = find(folder, name)
        if inner and inner.is_dir() and name == "qrels" and len(only := visible_files(inner, "*")) == 1:
            return _whole(only), []
        tables = _tables(inner, suffixes if name == "qrels" else _RECORD_SUFFIXES)
        if split := next(
            (one for one in _SPLITS if one in tables), next(iter(tables)) if len(tables) == 1 else None
        ):
            others = ", ".join(other for other in tables if other != split)
            note = f"The labels are those of the split `{split}` in {name}/, and not of: {others}."
            preferred = find(tables[split][0].parent, *(split + suffix for suffix in suffixes))
            return [preferred] if preferred else _whole(tables[split]), [note] if others else []
    if (
        file := find(folder, *(f"qrels{suffix}" for suffix in suffixes if suffix), "qrels")
    ) and file.is_file():
        return [file], []
    if shards := _tables(folder, _RECORD_SUFFIXES).get("qrels"):
        return _whole(shards), []
    if odd := [
        path.name for path in folder.iterdir() if re.search("qrel|label|judg|relevan|truth", path.name, re.I)
    ]:
        raise GradingError(
            f"{folder} has no qrels/test.tsv or qrels.tsv, but has {odd[0]}. Give labels one of those names."
        )
    return [], []
