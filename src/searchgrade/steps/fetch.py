"""The target `fetch`: download all that a grading needs, on a node that need have no GPU and no sandbox."""

from searchgrade.data.models import LocalModel
from searchgrade.data.request import Origin
from searchgrade.data.verify import fetch_official
from searchgrade.steps.spec import GradingSpec
from searchgrade.terminal import tell


def fetch(grading: GradingSpec) -> None:
    request = grading.request
    files = fetch_official(request)[1] if request.origin is Origin.OFFICIAL else []
    if grading.task.model or request.origin is Origin.BEIR:
        files += [
            file for role in request.options.models() for file in LocalModel(request, role).files.values()
        ]
    size = sum(file.stat().st_size for file in files)
    found = (
        f"{len(files)} files with {size:,} bytes are in place" if files else "there is nothing to download"
    )
    tell(f"{request.task} / {grading.dataset_name}: {found}.")
