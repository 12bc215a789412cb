"""The schema of the sparse task's settings. Their default values are in defaults.yaml."""

from typing import Annotated

from pydantic import Field
from pydantic.dataclasses import dataclass

from searchgrade.settings.task import (
    STRICT,
    BatchSettings,
    Count,
    Seconds,
    Share,
    Stage,
)


@dataclass(frozen=True, config=STRICT)
class SparseSettings(BatchSettings):
    documents: Annotated[Count | None, Stage.DATA]
    starter_build_timeout_seconds: Annotated[Seconds, Stage.BUILD]
    min_ndcg_at_10: Annotated[Share | None, Stage.SCORE]
    min_recall_at_100: Annotated[Share | None, Stage.SCORE]
    """None makes a gate follow the starter."""
    starter_must_pass: Annotated[bool, Stage.SCORE]
    zero_credit_speedup: Annotated[float, Field(ge=0), Stage.SCORE]
    full_credit_speedup: Annotated[float, Stage.SCORE]

    def __post_init__(self) -> None:
        if self.full_credit_speedup <= self.zero_credit_speedup:
            raise ValueError("`full_credit_speedup` must be above `zero_credit_speedup`")

    @property
    def enough_speedup(self) -> float:
        return self.full_credit_speedup
