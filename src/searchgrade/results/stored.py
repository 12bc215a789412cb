"""One published result, as the reports read it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from searchgrade.errors import GradingError, Reason
from searchgrade.formats import tables
from searchgrade.harness.scoring import CANDIDATE
from searchgrade.harness.task import Task
from searchgrade.results.progress import progress_of
from searchgrade.results.published import DETAILS, read_details
from searchgrade.settings.task import TaskSettings
from searchgrade.tasks import task_named

_CALL_COLUMNS = ("name", "role", "round", "query_id", "reason", "message", "seconds")


@dataclass(frozen=True)
class PerQuery:
    """A result's quality, with a row for each query and a column for each role, round and metric."""

    query_ids: list[str]
    columns: list[tuple[str, int, str]]
    values: np.ndarray


@dataclass(frozen=True)
class StoredResult:
    """A result's folder and details. Its tables are read when they are first needed."""

    folder: Path
    details: dict[str, Any]

    @classmethod
    def load(cls, folder: Path) -> Self:
        if not (details := read_details(folder)):
            raise GradingError(
                f"{folder} holds no result. Name a folder with a {DETAILS}, such as results/TASK/demo/tuned."
            )
        tables.require_known_format(details, folder / DETAILS)
        return cls(folder, details)

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def task(self) -> Task[TaskSettings]:
        return task_named(self.details["task"])

    @cached_property
    def options(self) -> TaskSettings:
        return self.task.options(self.details["settings"])

    @property
    def is_complete(self) -> bool:
        """Say whether its rounds were answered, so that other draws of them can be scored."""
        is_at_a_gate = self.details["reason"] in (None, Reason.QUALITY_GATE, Reason.RUNTIME_GATE)
        return is_at_a_gate and not self.details.get("failed_in")

    @cached_property
    def progress(self) -> float:
        """Return its progress, which for a result that was stored without one follows from its reason."""
        failed_in = None if self.is_complete else "run" if self.calls else "build"
        return progress_of({"failed_in": failed_in, "loss": None} | self.details) or 0.0

    @cached_property
    def builds(self) -> list[dict[str, Any]]:
        return tables.read_rows(self.folder / "builds.parquet", (*_CALL_COLUMNS, "peak_memory_bytes"))

    @cached_property
    def calls(self) -> list[dict[str, Any]]:
        return tables.read_rows(self.folder / "calls.parquet", _CALL_COLUMNS)

    @cached_property
    def has_a_call_for_each_query(self) -> bool:
        return any(call["query_id"] is not None for call in self.calls)

    @cached_property
    def _metrics(self) -> pa.Table:
        return tables.open_table(self.folder / "metrics.parquet").read(use_threads=False).combine_chunks()

    @cached_property
    def means(self) -> list[dict[str, Any]]:
        """Return the rows of the metrics table that hold a round's mean."""
        rows: list[dict[str, Any]] = self._metrics.filter(pc.is_null(self._metrics["query_id"])).to_pylist()
        return rows

    @cached_property
    def per_query(self) -> PerQuery:
        """Return each query's quality.

        In the table, each mean follows the values of its queries, which always come in one order.
        """
        columns = [(mean["role"], mean["round"], mean["name"]) for mean in self.means]
        count = self.details["dataset"]["queries"] if columns else 0
        query_ids = self._metrics["query_id"][:count].to_pylist()
        values = self._metrics["value"].to_numpy().reshape(len(columns), count + 1)[:, :-1].T
        order = sorted(range(count), key=query_ids.__getitem__)
        return PerQuery([query_ids[at] for at in order], columns, values[order])

    @cached_property
    def rounds(self) -> list[int]:
        return sorted({call["round"] for call in self.calls if call["role"] == CANDIDATE and call["round"]})
