"""The settings of a whole run. Their default values are in config/defaults.yaml."""

import dataclasses
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field
from pydantic.dataclasses import dataclass

from searchgrade.settings.loading import read_defaults, validated
from searchgrade.settings.task import STRICT, Bytes, Location, Name, Seconds, as_written
from searchgrade.store.bundle import ROOT


@dataclass(frozen=True, config=STRICT)
class IntegritySettings:
    verdict: Location | None
    trajectory: Location | None
    url: str | None
    model: str | None
    key_variable: str
    timeout_seconds: Seconds
    request_bytes: Bytes

    def __post_init__(self) -> None:
        if (self.url is None) != (self.model is None):
            raise ValueError("a judge needs both `url` and `model`")


@dataclass(frozen=True, config=STRICT)
class Settings:
    """All settings that belong to no one task."""

    submission: Annotated[
        Name | Annotated[tuple[Name, ...], Field(min_length=1)], BeforeValidator(as_written)
    ]
    dataset: Name
    results: Location
    cache: Location
    hidden: Location | None
    split: Literal["hidden", "public"]
    seed: Annotated[int, Field(ge=0)]
    quick: bool
    slots: Annotated[int, Field(ge=1)]
    secret: Location | None
    python: Name | None
    cgroup_parent: Location | None
    unenforced: bool
    assets_lock: Location | None
    task: str | None
    integrity: IntegritySettings
    instances: tuple[int, ...] = ()
    """The seeds, if `seed` was given as a list. Each grading's `seed` is then one of them."""

    @classmethod
    def load(cls, given: Mapping[str, Any]) -> Self:
        defaults, seeds = read_defaults(ROOT / "config" / "defaults.yaml"), given.get("seed")
        if not (seeds and isinstance(seeds, list | tuple | range)):
            return validated(cls, defaults, given)
        each = [validated(cls, defaults, {**given, "seed": seed}) for seed in seeds]
        return dataclasses.replace(each[0], instances=tuple(dict.fromkeys(one.seed for one in each)))
