"""The schema of the dense task's settings. Their default values are in defaults.yaml."""

from typing import Annotated, Literal

from pydantic import Field
from pydantic.dataclasses import dataclass

from searchgrade.settings.task import (
    STRICT,
    Count,
    Location,
    Model,
    Seconds,
    ServiceSettings,
    Share,
    Stage,
)


@dataclass(frozen=True, config=STRICT)
class DenseSettings(ServiceSettings):
    documents: Annotated[Count | None, Stage.DATA]
    dimension: Annotated[int, Field(ge=2, le=16384), Stage.DATA]
    encoder: Annotated[Model, Stage.DATA]
    given_vectors: Annotated[Literal["use", "ignore"], Stage.DATA]
    query_vectors: Annotated[Location | None, Stage.DATA]
    metric: Annotated[Literal["auto", "inner_product", "cosine", "euclidean"], Stage.DATA]
    min_accuracy: Annotated[Share, Stage.SCORE]
    full_credit_p95_seconds: Annotated[Seconds, Stage.SCORE]
