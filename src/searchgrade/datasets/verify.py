"""Fetching, generating or importing the data that a grading asks for, and checking it."""

import hashlib
import importlib
import os
import shutil
import stat
from pathlib import Path
from typing import Any

import pyarrow as pa

from searchgrade import tables
from searchgrade.datasets.layout import Checked, Layout, Located, Split
from searchgrade.datasets.lock import Source
from searchgrade.datasets.request import Origin, Request
from searchgrade.datasets.text import find, require
from searchgrade.datasets.usable import counted, usable_labels
from searchgrade.datasets.verified import MANIFEST, Dataset
from searchgrade.digests import digest_of
from searchgrade.errors import GradingError
from searchgrade.files import empty_folder, folder_lock

_MAX_COPY_BYTES = 1 << 30


def verify(request: Request) -> Dataset:
    folder = request.settings.cache / request.task / f"verified-{request.key[:16]}"
    with folder_lock(folder):
        if (folder / MANIFEST).exists() and not Dataset.load(folder).changed_file(request.settings.cache):
            return Dataset.load(folder)
        dataset = _check(request, empty_folder(folder))
        if Request(request.task, request.settings).key != request.key:
            raise GradingError("The data changed while it was being verified. Run the command again.")
        dataset.save(folder)
        return dataset


def _locate(request: Request, layout: Layout) -> tuple[Located, list[Path]]:
    """The data's folders, and the files in them that assets.lock pins."""
    if request.origin is Origin.GENERATED:
        return layout.generate(request), []
    folder, pinned = request.folder, []
    if folder is None:
        folder = request.settings.cache / "official" / request.task
        sources = [source for source in Source.read_all(request.lock) if source.task == request.task]
        if not sources:
            raise GradingError(f"{request.lock} pins no data for the {request.task} task.")
        pinned = list(sources[0].fetch(folder, request.settings.cache).values())
        return Located(folder, folder / "validation", None), pinned
    if request.origin is Origin.BEIR:
        return layout.import_beir(request, folder), []
    return Located(folder, require(folder, "validation"), find(folder, "hidden")), []


def _check(request: Request, folder: Path) -> Dataset:
    layout: Layout = importlib.import_module(f"searchgrade.datasets.{request.task}.prepare").LAYOUT
    located, pinned = _locate(request, layout)
    checked = layout.check(request, located, folder)
    graded = public = checked.read_split(located.public, folder / "validation")
    if hidden := request.settings.hidden or located.hidden:
        graded = checked.read_split(hidden, folder / "hidden")
    given_away = [name for name, content in graded.contents.items() if public.contents.get(name) == content]
    queries, notes = _answerable(graded, checked, hidden or located.public)
    if hidden:
        notes += counted(given_away, "Hidden queries that are also public, which makes this a public score")

    tables.write_rows(folder / "queries.parquet", tables.QUERIES, queries)
    tables.write_parts(
        folder / "documents.parquet", tables.DOCUMENTS, [pa.table([checked.doc_ids], tables.DOCUMENTS)]
    )
    files = checked.files | {f"validation/{name}": path for name, path in public.files.items()}
    groups = {"": files, **checked.models}
    originals = [path for group in groups.values() for path in group.values()]
    groups = {
        role: {
            name: _readable(path, folder / "copies" / role / name, bool(role)) for name, path in group.items()
        }
        for role, group in groups.items()
    }
    watched = [
        *(path for group in groups.values() for path in group.values()),
        *folder.glob("*.parquet"),
        *pinned,
        *originals,
    ]
    sha256 = {str(path): request.digest(path) for path in watched}
    return Dataset(
        folder=str(folder),
        origin=request.origin.value,
        split="public" if given_away else "hidden",
        digest=digest_of(
            {
                role: {name: sha256[str(path)] for name, path in group.items()}
                for role, group in groups.items()
            },
            [query | {"content": hashlib.sha256(query["content"]).hexdigest()} for query in queries],
        ),
        documents=len(checked.doc_ids),
        queries=len(queries),
        files=_as_text(groups[""]),
        models={role: _as_text(group) for role, group in groups.items() if role},
        sha256=sha256,
        notes=located.notes + notes,
    )


def _readable(path: Path, spare: Path, is_model: bool) -> Path:
    """Root's submissions run as another user, and safetensors saves weights for their owner alone."""
    status = path.stat()
    if os.geteuid() or status.st_mode & stat.S_IROTH or (status.st_size > _MAX_COPY_BYTES and not is_model):
        return path
    spare.parent.mkdir(parents=True, exist_ok=True)
    spare.parent.chmod(0o700)  # the file is mounted by itself, and stays as private as the original
    shutil.copyfile(path, spare)
    spare.chmod(0o644)
    return spare


def _as_text(files: dict[str, Path]) -> dict[str, str]:
    return {name: str(path) for name, path in files.items()}


def _answerable(split: Split, checked: Checked, source: Path) -> tuple[list[dict[str, Any]], list[str]]:
    labels, notes = usable_labels(split.contents, split.labels, set(checked.doc_ids), source)
    queries, barred = [], []
    for name, grades in labels.items():
        excluded = split.excluded.get(name, [])
        if all(doc in excluded for doc, grade in grades.items() if grade > 0):
            barred.append(name)
            continue
        row = {"query_id": name, "content": split.contents[name], "excluded": excluded}
        queries.append(row | {"doc_ids": list(grades), "grades": list(grades.values())})
    notes += counted(barred, "Queries left out because each relevant document has their own id or text")
    if not queries:
        raise GradingError(f"{source}: no query can be answered. {' '.join(notes)}")
    return queries, notes
