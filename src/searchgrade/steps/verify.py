"""The step `data`: fetch, generate or import the data, check it, and take its digests."""

import os
from pathlib import Path

from searchgrade.data.manifest import MANIFEST, Manifest
from searchgrade.data.verify import verify
from searchgrade.formats import tables
from searchgrade.sandbox.cuda import require_cuda
from searchgrade.sandbox.gpu import find_gpu
from searchgrade.sandbox.spec import Policy
from searchgrade.steps.step import Job, Step

_TABLE = "assets.parquet"


def _verify_assets(job: Job) -> str:
    grading = job.grading
    if gpu := grading.options.gpu_choice:  # before gigabytes are downloaded
        policy = Policy(grading.interpreter, grading.settings.cgroup_parent, grading.settings.unenforced)
        require_cuda(policy, find_gpu(gpu.device))
    dataset = verify(grading.request, grading.task.data, again=job.again.exists())
    dataset.save(job.folder)
    rows = (
        {"path": path, "bytes": os.path.getsize(path), "sha256": sha} for path, sha in dataset.sha256.items()
    )
    tables.write_rows(job.folder / _TABLE, tables.FILES, rows)
    print(
        f"{dataset.documents:,} documents, {dataset.queries:,} {dataset.split} queries.",
        *dataset.notes,
        sep="\n",
    )
    return dataset.digest


def unchanged_digest(folder: Path) -> str | None:
    """Return the digest of the data that this step verified, unless a file of it has changed since."""
    dataset = Manifest.load(folder) if (folder / MANIFEST).exists() else None
    return dataset.digest if dataset and not dataset.changed_file() else None


STEP = Step(
    name="data",
    needs=(),
    files=(MANIFEST, _TABLE),
    key=lambda grading: grading.request.key,
    run=_verify_assets,
    doing="verifying the data",
    is_shared=True,
    holds=lambda job: bool(unchanged_digest(job.folder)),
)
