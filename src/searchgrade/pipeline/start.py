"""The start of a grading: refusing settings that name nothing, then making way for the new result."""

import sys
from collections.abc import Sequence

from searchgrade.errors import GradingError
from searchgrade.pipeline import history, published, stale
from searchgrade.pipeline.grading import Grading
from searchgrade.private import read_secret


def require_named_things(gradings: Sequence[Grading]) -> None:
    """Raise GradingError if a setting names what is not there. That is a typo, and must cost no result."""
    first = gradings[0]
    settings, folder = first.settings, first.request.folder
    if folder and not folder.is_dir():
        raise GradingError(f"`dataset` must be demo, full, official or a folder, and {folder} is none.")
    if settings.hidden and not settings.hidden.is_dir():
        raise GradingError(f"`hidden` names {settings.hidden}, which is not a folder.")
    files = {"assets_lock": settings.assets_lock}
    files |= {f"integrity.{name}": getattr(settings.integrity, name) for name in ("verdict", "trajectory")}
    for name, file in files.items():
        if file and not file.is_file():
            raise GradingError(f"`{name}` names {file}, which is not a file.")
    read_secret(settings.secret)
    # Among several, a missing folder stops no other. One that was graded here before is no typo.
    if len(gradings) == 1 and not first.submission.path.is_dir():
        earlier = published.read_details(first.folder)
        if not (earlier and history.is_of(earlier, first)):
            first.submission.require_folder()


def make_way(gradings: Sequence[Grading]) -> list[str]:
    """Leave in each grading's folder its current result, or nothing. Returns notices for the user."""
    notices = [
        f"{grading.folder} held a result from other folders. That is now in {target}."
        for grading in gradings
        if (target := history.set_aside(grading))
    ]
    history.retire_earlier_names(gradings)
    outdated = list(gradings)  # if even the keys cannot be had, no reward may stay
    try:
        data = stale.current_data(gradings[0])
        outdated = [
            grading
            for grading in gradings
            if stale.discard_stale_measurements(grading, data)
            or not (data and published.is_current(grading.folder, grading.keys["reward"]))
        ]
    finally:
        for grading in outdated:
            if target := history.retire(grading.folder):
                print(f"The earlier result of {grading.submission.name} is now in {target}.", file=sys.stderr)
    return notices
