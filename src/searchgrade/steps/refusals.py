"""Refusing settings that name nothing, or that need what is not installed. A typo must cost no result."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from searchgrade.data.request import UnknownLayout
from searchgrade.errors import GradingError
from searchgrade.extras import require_extras
from searchgrade.results import history, published
from searchgrade.sandbox.turns import slot_cpus
from searchgrade.steps.spec import GradingSpec
from searchgrade.store.private import private_folder, read_secret, secret_file


def require_named_things(gradings: Sequence[GradingSpec]) -> None:
    """Raise GradingError unless these gradings of one task can start. This changes no result."""
    first = gradings[0]
    settings, folder = first.settings, first.request.folder
    if folder and not (folder.is_dir() or (folder.is_file() and first.task.data.import_vectors)):
        kinds = "a folder or a file of vectors" if first.task.data.import_vectors else "or a folder"
        raise GradingError(f"`dataset` must be demo, full, official, {kinds}, and {folder} is none.")
    for grading in gradings:
        role = grading.submission.is_bundled and first.task.bundled_models.get(grading.submission.path.name)
        if role and role not in first.options.models():
            raise GradingError(
                f"The bundled `{grading.submission.name}` needs a model in `{role}`, and there is none."
            )
    if settings.hidden and not settings.hidden.is_dir():
        raise GradingError(f"`hidden` names {settings.hidden}, which is not a folder.")
    files = {"assets_lock": settings.assets_lock}
    files |= {f"integrity.{name}": getattr(settings.integrity, name) for name in ("verdict", "trajectory")}
    files |= {name: value for name, value in vars(first.options).items() if isinstance(value, Path)}
    for name, file in files.items():
        if file and not file.is_file():
            raise GradingError(f"`{name}` names {file}, which is not a file.")
    read_secret(settings.secret)
    if len(settings.instances) > 1 and first.request.secret_digest is None:
        raise GradingError("This dataset brings its own splits, so each `seed` would give the same instance.")
    slot_cpus(first.slots)  # which refuses more slots than cores
    for path in (secret_file(settings.secret), private_folder()):
        for name in ("results", "cache"):
            if path.resolve().is_relative_to(getattr(settings, name).resolve()):
                raise GradingError(f"{path} lies inside `{name}`, which others may be given. Move it out.")
    # Among several, a missing folder stops no other. One that was graded here before is no typo.
    if len({one.submission for one in gradings}) == 1 and not first.submission.path.is_dir():
        earlier = published.read_details(first.place.folder)
        if not (earlier and history.is_of(earlier, first.place)):
            first.submission.require_folder()
    with suppress(UnknownLayout):  # which is for the verification of the data to report
        require_extras(first.task.extras(first.request), f"The {first.task.name} task on this data")
