"""Fetching, generating or importing the data that a grading asks for, and checking it."""

import hashlib
import os
import shutil
import stat
from pathlib import Path

import pyarrow as pa

from searchgrade.data.graded_split import answerable, given_away
from searchgrade.data.label_checks import counted
from searchgrade.data.lock_file import Source
from searchgrade.data.manifest import MANIFEST, Manifest
from searchgrade.data.request import Origin, Request
from searchgrade.data.source import DataFolders, DataSource
from searchgrade.errors import GradingError
from searchgrade.formats import tables
from searchgrade.formats.lines import find, require
from searchgrade.settings.task import TaskSettings
from searchgrade.store.cache import writable
from searchgrade.store.digests import digest_of, file_digest, forget_digest
from searchgrade.store.files import empty_folder, folder_lock
from searchgrade.store.private import private_folder, user_tag

_MAX_COPY_BYTES = 1 << 30


def verify[S: TaskSettings](request: Request[S], source: DataSource[S], *, again: bool = False) -> Manifest:
    """Return the manifest of the data, after checking it unless that was done before or if `again`.

    What is made of the graded split goes into the user's private folder, and the rest into the cache.
    """
    name, cache = Path(request.task, f"verified-{request.key[:16]}"), request.settings.cache
    folder = private_folder() / name
    with folder_lock(folder):
        if earlier := Manifest.load(folder) if (folder / MANIFEST).exists() else None:
            for path in earlier.sha256 if again else ():
                forget_digest(Path(path))
            if not (again or earlier.changed_file()):
                return earlier
        spare = writable(cache / f"{name}-{user_tag()}", cache)
        dataset = _check(request, source, empty_folder(folder), empty_folder(spare))
        if request.has_changed():
            raise GradingError("The data changed while it was being verified. Run the command again.")
        dataset.save(folder)
        return dataset


def fetch_official[S: TaskSettings](request: Request[S]) -> tuple[Path, list[Path]]:
    """Return the folder of the task's official data and its files, downloaded if need be, and verified."""
    sources, cache = (
        [one for one in Source.read_all(request.lock) if one.task == request.task],
        request.settings.cache,
    )
    if not sources:
        raise GradingError(f"{request.lock} pins no data for the {request.task} task.")
    folder = cache / "official" / request.task
    if not all((folder / name).exists() for name in sources[0].files):
        folder = writable(folder, cache)
    return folder, list(sources[0].fetch(folder, cache).values())


def _locate[S: TaskSettings](request: Request[S], source: DataSource[S]) -> tuple[DataFolders, list[Path]]:
    """Return the data's folders, and the files in them that assets.lock pins."""
    if request.origin is Origin.GENERATED:
        return source.generate(request), []
    if (folder := request.folder) is None:
        folder, pinned = fetch_official(request)
        return DataFolders(folder, folder / "validation", None), pinned
    if request.origin is Origin.VECTORS and source.import_vectors:
        return source.import_vectors(request, folder), []
    if request.origin is Origin.BEIR:
        return source.import_beir(request, folder), []
    return DataFolders(folder, require(folder, "validation"), find(folder, "hidden")), []


def _check[S: TaskSettings](
    request: Request[S], source: DataSource[S], private: Path, spare: Path
) -> Manifest:
    located, pinned = _locate(request, source)
    checked = source.check(request, located, spare)
    graded = public = checked.read_split(located.public, spare / "validation")
    hidden = (request.settings.hidden or located.hidden) if request.settings.split == "hidden" else None
    if hidden:
        graded = checked.read_split(hidden, private / "hidden")
    aliases = located.aliases
    renaming = (aliases, request.hidden_key) if aliases and hidden else None
    queries, notes = answerable(graded, checked, hidden or located.public, renaming)
    # The splits that searchgrade makes are apart by construction, however alike two tiny queries look.
    is_users = hidden and (request.settings.hidden or request.origin is Origin.FOLDER)
    leaked = given_away(graded, public, checked) if is_users else []
    notes += counted(leaked, "Hidden queries that are also public, which makes this a public score")

    tables.write_rows(private / "queries.parquet", tables.QUERIES, queries)
    users_ids = list(aliases.documents) if aliases else pa.nulls(len(checked.doc_ids), pa.string())
    documents = pa.table([checked.doc_ids, users_ids], tables.DOCUMENTS)
    tables.write_parts(private / "documents.parquet", tables.DOCUMENTS, [documents])
    files = checked.files | {f"validation/{name}": path for name, path in public.files.items()}
    groups = {"": files, **checked.models}
    originals = [path for group in groups.values() for path in group.values()]
    groups = {
        role: {
            name: _readable(path, spare / "copies" / role / name, bool(role)) for name, path in group.items()
        }
        for role, group in groups.items()
    }
    mounted = [path for group in groups.values() for path in group.values()]
    watched = [*mounted, *private.glob("*.parquet"), *pinned, *originals]
    sha256 = {str(path): file_digest(path) for path in watched}
    return Manifest(
        folder=str(private),
        origin=request.origin.value,
        split="hidden" if hidden and not leaked else "public",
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
        notes=located.notes + checked.notes + notes,
        made_folders=sorted(map(str, {private, spare, *request.used_folders})),
        encoders=checked.encoders,
        has_hidden_queries=hidden is not None,
    )


def _readable(path: Path, spare: Path, is_model: bool) -> Path:
    """Return the file, or a copy that the sandbox's user can read.

    Root's submissions run as another user, and safetensors saves weights for their owner alone.
    """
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
