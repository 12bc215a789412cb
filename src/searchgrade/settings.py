"""The schema of the settings. Their default values are in config/defaults.yaml."""

import dataclasses
import functools
import os
from collections.abc import Mapping, Sequence
from enum import Enum, auto
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_type_hints

import yaml
from pydantic import (
    AfterValidator,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
)
from pydantic.dataclasses import dataclass

from searchgrade.bundle import ROOT
from searchgrade.errors import GradingError
from searchgrade.portable.encoder import EncoderSettings

_PATH_SETTINGS = (
    *("submission", "dataset", "results", "cache", "hidden"),
    *("secret", "python", "cgroup_parent", "assets_lock"),
)


class Stage(Enum):
    """The first step that a setting affects. Changing it repeats that step and the later ones."""

    DATA = auto()
    BUILD = auto()
    RUN = auto()
    METRICS = auto()
    SCORE = auto()


def absolute(path: Any) -> Path:
    """Unlike `resolve`, this keeps the name by which the user knows a linked folder."""
    return Path(os.path.abspath(os.path.expanduser(str(path))))


def _as_written(value: Any) -> Any:
    """YAML reads 1.10 as the number 1.1, and what was written cannot be told from that any more."""
    if value is None or isinstance(value, str | os.PathLike | list | tuple):
        return os.fspath(value) if isinstance(value, os.PathLike) else value
    raise ValueError("this was not read as text, and may not be the name that you wrote; put it in quotes")


def _location(value: Any) -> Path:
    if not isinstance(written := _as_written(value), str) or not written:
        raise ValueError("this must be one path")
    return absolute(written)


_STRICT = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)
Count = Annotated[int, Field(ge=1, le=100_000_000)]
Bytes = Annotated[ByteSize, Field(ge=4096), AfterValidator(int)]
Seconds = Annotated[float, Field(gt=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Location = Annotated[Path, BeforeValidator(_location)]
Name = Annotated[str, Field(min_length=1), BeforeValidator(_as_written)]


@dataclass(frozen=True, config=_STRICT)
class Model:
    model: Name
    pooling: Literal["auto", "mean", "cls", "last"] = "auto"
    prompt: str = ""
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    max_tokens: Annotated[int, Field(ge=0)] = 0
    batch_size: Count = 32
    padding_side: Literal["auto", "left", "right"] = "auto"
    attention: str = "auto"

    def encoder_settings(self, on_gpu: bool = False) -> EncoderSettings:
        values: dict[str, Any] = dataclasses.asdict(self) | {"device": "cuda" if on_gpu else "cpu"}
        del values["model"]
        if self.dtype == "auto":
            values["dtype"] = "bfloat16" if on_gpu else "float32"
        return EncoderSettings(**values)


@dataclass(frozen=True, config=_STRICT)
class GpuChoice:
    device: str | None = None
    count: Annotated[int, Field(ge=1, le=1)] | None = None

    def __post_init__(self) -> None:
        if (self.device is None) == (self.count is None):
            raise ValueError("give either `device` (an index or a UUID) or `count: 1`, and not both")


@dataclass(frozen=True, config=_STRICT)
class TaskSettings:
    queries: Annotated[Count, Stage.DATA]
    public_queries: Annotated[Count, Stage.DATA]
    memory_bytes: Annotated[Bytes, Field(ge=32 << 20), Stage.BUILD]
    index_bytes: Annotated[Bytes, Stage.BUILD]
    log_bytes: Annotated[Bytes, Stage.BUILD]
    max_processes: Annotated[int, Field(ge=8, le=1_000_000), Stage.BUILD]
    build_cpus: Annotated[Count, Stage.BUILD]
    build_timeout_seconds: Annotated[Seconds, Stage.BUILD]
    disturbance: Annotated[Literal["retime", "keep"], Stage.BUILD]
    cpus: Annotated[Count, Stage.RUN]
    timeout_seconds: Annotated[Seconds, Stage.RUN]
    output_bytes: Annotated[Bytes, Stage.RUN]
    loaded_pages: Annotated[Literal["evict", "keep"], Stage.RUN]
    rounds: Annotated[int, Field(ge=1, le=1000), Stage.METRICS]

    def of_stage(self, stage: Stage) -> dict[str, Any]:
        hints = get_type_hints(type(self), include_extras=True)
        values = dataclasses.asdict(self)
        return {name: value for name, value in values.items() if stage in hints[name].__metadata__}

    def models(self) -> dict[str, Model]:
        return {name: value for name, value in vars(self).items() if isinstance(value, Model)}

    @property
    def gpu_choice(self) -> GpuChoice | None:
        return getattr(self, "gpu", None)


@dataclass(frozen=True, config=_STRICT)
class DenseSettings(TaskSettings):
    documents: Annotated[Count | None, Stage.DATA]
    dimension: Annotated[int, Field(ge=2, le=16384), Stage.DATA]
    encoder: Annotated[Model, Stage.DATA]
    page_cache: Annotated[Literal["drop", "keep"], Stage.BUILD]
    min_accuracy: Annotated[Share, Stage.SCORE]
    full_credit_p95_seconds: Annotated[Seconds, Stage.SCORE]


@dataclass(frozen=True, config=_STRICT)
class SparseSettings(TaskSettings):
    documents: Annotated[Count | None, Stage.DATA]
    starter_build_timeout_seconds: Annotated[Seconds, Stage.BUILD]
    min_ndcg_at_10: Annotated[Share, Stage.SCORE]
    min_recall_at_100: Annotated[Share, Stage.SCORE]
    zero_credit_speedup: Annotated[float, Field(ge=0), Stage.SCORE]
    full_credit_speedup: Annotated[float, Stage.SCORE]

    def __post_init__(self) -> None:
        if self.full_credit_speedup <= self.zero_credit_speedup:
            raise ValueError("`full_credit_speedup` must be above `zero_credit_speedup`")


@dataclass(frozen=True, config=_STRICT)
class AlignmentSettings(TaskSettings):
    backbone: Annotated[Model, Stage.DATA]
    teacher: Annotated[Model, Stage.DATA]
    gpu: Annotated[GpuChoice | None, Stage.DATA]
    max_runtime_ratio: Annotated[float, Field(gt=0), Stage.SCORE]


@dataclass(frozen=True, config=_STRICT)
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


@dataclass(frozen=True, config=_STRICT)
class Settings:
    submission: Annotated[
        Name | Annotated[tuple[Name, ...], Field(min_length=1)], BeforeValidator(_as_written)
    ]
    dataset: Name
    results: Location
    cache: Location
    hidden: Location | None
    seed: Annotated[int, Field(ge=0)]
    secret: Location | None
    python: Name | None
    cgroup_parent: Location | None
    unenforced: bool
    assets_lock: Location | None
    task: Literal["dense", "sparse", "alignment"] | None
    integrity: IntegritySettings
    dense: DenseSettings
    sparse: SparseSettings
    alignment: AlignmentSettings

    @classmethod
    def load(cls, overrides: Mapping[str, Any]) -> Self:
        values = defaults(official=overrides.get("dataset") == "official")
        try:
            return TypeAdapter(cls).validate_python(_merge(values, overrides))
        except ValidationError as error:
            problems = "\n".join(f"  {_explain(problem)}" for problem in error.errors())
            raise GradingError(f"Bad settings (config/README.md lists them):\n{problems}") from error

    def of(self, task: str) -> Any:
        return getattr(self, task)

    def changes(self, task: str) -> dict[str, Any]:
        """The task's settings that differ from its contract."""
        contract = dataclasses.asdict(Settings.load({"dataset": self.dataset}).of(task))
        return {
            name: value
            for name, value in dataclasses.asdict(self.of(task)).items()
            if value != contract[name]
        }


def as_typed(config: Mapping[str, Any], words: Sequence[str]) -> dict[str, Any]:
    """Return Snakemake's config with each path as it was typed after --config, where 1.10 became 1.1."""
    typed = dict(config)
    for key, _, text in (word.partition("=") for word in words):
        is_plain = not text.startswith(("[", "'", '"')) and text not in ("", "null", "None", "~")
        if key in _PATH_SETTINGS and is_plain:
            typed[key] = text
    return typed


@functools.cache
def defaults(official: bool = False) -> dict[str, Any]:
    name = "official.yaml" if official else "defaults.yaml"
    values: dict[str, Any] = yaml.safe_load((ROOT / "config" / name).read_bytes())
    return _merge(defaults(), values) if official else values


def _merge(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for name, value in overrides.items():
        old = base.get(name)
        if (
            isinstance(old, Mapping)
            and "model" in old
            and "url" not in old
            and not isinstance(value, Mapping)
        ):
            value = {"model": value}
        # The two ways to name a GPU exclude each other, so one replaces the other.
        if isinstance(old, Mapping) and isinstance(value, Mapping) and name != "gpu":
            value = _merge(old, value)
        # Snakemake hands nested values over as strings.
        merged[name] = None if value in ("null", "None", "~") and name != "prompt" else value
    return merged


def _explain(problem: Mapping[str, Any]) -> str:
    name = ".".join(str(part) for part in problem["loc"])
    if problem["type"] == "unexpected_keyword_argument":
        return f"{name}: there is no such setting"
    given = "" if name == "secret" else f" (got {problem['input']!r:.80})"
    return f"{name}: {problem['msg'].removeprefix('Value error, ')}{given}"
