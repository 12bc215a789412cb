"""The schema of the alignment task's settings. Their default values are in defaults.yaml."""

from typing import Annotated

from pydantic import Field
from pydantic.dataclasses import dataclass

from searchgrade.settings.task import (
    STRICT,
    BatchSettings,
    GpuChoice,
    Model,
    Seconds,
    Stage,
)


@dataclass(frozen=True, config=STRICT)
class AlignmentSettings(BatchSettings):
    backbone: Annotated[Model, Stage.DATA]
    teacher: Annotated[Model | None, Stage.DATA]
    gpu: Annotated[GpuChoice | None, Stage.DATA]
    max_runtime_ratio: Annotated[float, Field(gt=0), Stage.SCORE]
    max_seconds: Annotated[Seconds | None, Stage.SCORE]
    """A limit that takes the place of the teacher, for vectors whose model is not at hand."""

    def __post_init__(self) -> None:
        if self.max_seconds:
            object.__setattr__(self, "teacher", None)
        elif not self.teacher:
            raise ValueError("without a `teacher`, `max_seconds` must give the time limit")

    @property
    def enough_speedup(self) -> float:
        return 1 / self.max_runtime_ratio
