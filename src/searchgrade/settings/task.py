"""The settings that every task has, and the types from which a task makes its own."""

import dataclasses
import functools
import math
import os
from collections.abc import Callable
from enum import Enum, auto
from pathlib import Path
from typing import Annotated, Any, Literal, get_type_hints

from pydantic import AfterValidator, BeforeValidator, ByteSize, ConfigDict, Field
from pydantic.dataclasses import dataclass

from searchgrade.portable.encoder import EncoderSettings


class Stage(Enum):
    """The first step that a setting affects. Changing it repeats that step and the later ones."""

    DATA = auto()
    BUILD = auto()
    RUN = auto()
    ROUND_COUNT = auto()
    SCORE = auto()


def absolute(path: Any) -> Path:
    """Return an absolute path.

    Unlike `resolve`, this keeps the name by which the user knows a linked folder.
    """
    return Path(os.path.abspath(os.path.expanduser(str(path))))


def as_written(value: Any) -> Any:
    """Return a path or name, and refuse one that was read as a number.

    YAML reads 1.10 as the number 1.1, and what was written cannot be told from that any more.
    """
    if value is None or isinstance(value, str | os.PathLike | list | tuple):
        return os.fspath(value) if isinstance(value, os.PathLike) else value
    raise ValueError("this was not read as text, and may not be the name that you wrote; put it in quotes")


def _location(value: Any) -> Path:
    if not isinstance(written := as_written(value), str) or not written:
        raise ValueError("this must be one path")
    return absolute(written)


STRICT = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)
Count = Annotated[int, Field(ge=1, le=100_000_000)]
Bytes = Annotated[ByteSize, Field(ge=4096), AfterValidator(int)]
Seconds = Annotated[float, Field(gt=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Location = Annotated[Path, BeforeValidator(_location)]
Name = Annotated[str, Field(min_length=1), BeforeValidator(as_written)]


@dataclass(frozen=True, config=STRICT)
class Model:
    """A Hugging Face encoder, by name or folder, and how it is run."""

    model: Name
    pooling: Literal["auto", "mean", "cls", "last"] = "auto"
    prompt: str | None = None
    document_prompt: str | None = None
    normalize: bool = False
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    max_tokens: Annotated[int, Field(ge=0)] = 0
    batch_size: Count = 32
    padding_side: Literal["auto", "left", "right"] = "auto"
    attention: str = "auto"

    def encoder_settings(self, on_gpu: bool = False) -> EncoderSettings:
        values: dict[str, Any] = dataclasses.asdict(self) | {"device": "cuda" if on_gpu else "cpu"}
        del values["model"]
        values |= {"prompt": self.prompt or "", "document_prompt": self.document_prompt or ""}
        if self.dtype == "auto":
            values["dtype"] = "bfloat16" if on_gpu else "float32"
        return EncoderSettings(**values)


@dataclass(frozen=True, config=STRICT)
class GpuChoice:
    """Which GPU a grading asks for: a named one, or any one."""

    device: str | None = None
    count: Annotated[int, Field(ge=1, le=1)] | None = None

    def __post_init__(self) -> None:
        if (self.device is None) == (self.count is None):
            raise ValueError("give either `device` (an index or a UUID) or `count: 1`, and not both")


_hints: Callable[[type], dict[str, Any]] = functools.cache(
    functools.partial(get_type_hints, include_extras=True)
)


@dataclass(frozen=True, config=STRICT)
class TaskSettings:
    """A task's own settings extend these. Each is tagged with the first stage that it affects."""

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
    rounds: Annotated[int, Field(ge=1, le=1000), Stage.ROUND_COUNT]

    def of_stage(self, stage: Stage) -> dict[str, Any]:
        hints = _hints(type(self))
        values = dataclasses.asdict(self)
        return {name: value for name, value in values.items() if stage in hints[name].__metadata__}

    def models(self) -> dict[str, Model]:
        return {name: value for name, value in vars(self).items() if isinstance(value, Model)}

    @property
    def gpu_choice(self) -> GpuChoice | None:
        return getattr(self, "gpu", None)


@dataclass(frozen=True, config=STRICT)
class ServiceSettings(TaskSettings):
    """The settings of a task that makes one call for each query."""

    page_cache: Annotated[Literal["drop", "keep"], Stage.BUILD]


@dataclass(frozen=True, config=STRICT)
class BatchSettings(TaskSettings):
    """The settings of a task that gives all queries to one call, and times a reference beside it."""

    first: Annotated[Literal["candidate", "reference"], Stage.RUN]

    @property
    def enough_speedup(self) -> float:
        """Return the speedup over the reference beyond which more speed earns nothing."""
        return math.inf
