"""Finding finished steps that no longer hold, although their keys are the current ones."""

from pathlib import Path

from searchgrade import tables
from searchgrade.datasets.verified import Dataset
from searchgrade.errors import GradingError
from searchgrade.pipeline.grading import Grading


def current_data(grading: Grading) -> str | None:
    """Return the digest of the verified data. If a file of it has changed, the step is discarded."""
    table = grading.table("data")
    dataset = Dataset.load(table.parent) if table.exists() else None
    if dataset and not dataset.changed_file():
        return dataset.digest
    table.unlink(missing_ok=True)
    return None


def discard_stale_measurements(grading: Grading, data_digest: str | None) -> bool:
    """Say whether any had to go: for other data, or for a disturbance that other gates might not forgive."""

    def holds(table: Path) -> bool:
        try:
            header = tables.read_header(table)
        except GradingError:
            return False
        forgiven_by = header.get("forgiven_by", grading.keys["score"])
        return bool(header["data"] == data_digest and forgiven_by == grading.keys["score"])

    stale = [
        one for one in (grading.table("build"), *grading.measurements) if one.exists() and not holds(one)
    ]
    for table in stale:
        table.unlink()
    return bool(stale)
