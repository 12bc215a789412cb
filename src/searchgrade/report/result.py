"""One published result, as the reports read it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from searchgrade import tables
from searchgrade.errors import GradingError
from searchgrade.pipeline.published import DETAILS, read_details
from searchgrade.settings import Settings
from searchgrade.tasks import CANDIDATE, Task, task_named

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Result:
    folder: Path
    details: dict[str, Any]

    @classmethod
    def load(cls, folder: Path) -> Self:
        if not (details := read_details(folder)):
            raise GradingError(
                f"{folder} holds no result. Name a folder with a {DETAILS}, such as results/dense/demo/tuned."
            )
        tables.require_known_format(details, folder / DETAILS)
        return cls(folder, details)

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def task(self) -> Task:
        return task_named(self.details["task"])

    @property
    def options(self) -> Any:
        return Settings.load({self.task.name: self.details["settings"]}).of(self.task.name)

    @cached_property
    def builds(self) -> list[dict[str, Any]]:
        return tables.read_rows(self.folder / "builds.parquet")

    @cached_property
    def calls(self) -> list[dict[str, Any]]:
        return tables.read_rows(self.folder / "calls.parquet")

    @cached_property
    def metrics(self) -> "pd.DataFrame":
        return tables.open_table(self.folder / "metrics.parquet").read().to_pandas()

    @cached_property
    def per_query(self) -> "pd.DataFrame":
        """A row for each query, and a column for each (role, round, metric)."""
        rows = self.metrics.dropna(subset="query_id")
        return rows.pivot(index="query_id", columns=["role", "round", "name"], values="value")

    @property
    def rounds(self) -> list[int]:
        return sorted({call["round"] for call in self.calls if call["role"] == CANDIDATE and call["round"]})
