"""The schema of the alignment task's settings. Their default values are in defaults.yaml."""

from typing import Annotated

from pydantic import Field
from pydantic.dataclasses import dataclass

from searchgrade.settings.task import (
    STRICT,
    BatchSettings,
    GpuChoice,
    Model,
    Stage,
)


@dataclass(frozen=True, config=STRICT)
class AlignmentSettings(BatchSettings):
    backbone: Annotated[Model, Stage.DATA]
    teacher: Annotated[Model, Stage.DATA]
    gpu: Annotated[GpuChoice | None, Stage.DATA]
    max_runtime_ratio: Annotated[float, Field(gt=0), Stage.SCORE]

    @property
    def enough_speedup(self) -> float:
        return 1 / self.max_runtime_ratio
