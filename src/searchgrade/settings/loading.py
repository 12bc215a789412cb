"""Laying what a user gave over the defaults, and checking the outcome."""

import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml
from pydantic import TypeAdapter, ValidationError

from searchgrade.errors import GradingError

_PATH_SETTINGS = (
    *("submission", "dataset", "results", "cache", "hidden"),
    *("secret", "python", "cgroup_parent", "assets_lock"),
)
_NULLS = ("null", "None", "~")
_adapter: Callable[[type], TypeAdapter[Any]] = functools.cache(TypeAdapter)


def read_settings(file: Path) -> Mapping[str, Any]:
    try:
        settings = yaml.safe_load(file.read_bytes()) or {}
    except yaml.YAMLError as error:
        raise GradingError(f"{file} is not YAML: {error}") from error
    if not isinstance(settings, dict):
        raise GradingError(f"{file} must hold settings, each as `name: value`.")
    return settings


read_defaults = functools.cache(read_settings)


def validated[T](schema: type[T], defaults: Mapping[str, Any], given: Any, section: str = "") -> T:
    """Return the settings as the schema's class, or raise GradingError with each one that is wrong."""
    try:
        values = merged(defaults, given) if isinstance(given, Mapping) else given
        settings: T = _adapter(schema).validate_python(values)
    except ValidationError as error:
        problems = "\n".join(f"  {_explain(problem, section)}" for problem in error.errors())
        raise GradingError(f"Bad settings (config/README.md lists them):\n{problems}") from error
    return settings


def as_typed(config: Mapping[str, Any], words: Sequence[str]) -> dict[str, Any]:
    """Return Snakemake's config with each path as it was typed after --config, where 1.10 became 1.1."""
    typed = dict(config)
    for key, _, text in (word.partition("=") for word in words):
        is_plain = not text.startswith(("[", "'", '"')) and text not in ("", "null", "None", "~")
        if key in _PATH_SETTINGS and is_plain:
            typed[key] = text
    return typed


def from_words(words: Sequence[str], file: Path | None) -> dict[str, Any]:
    """Return the settings in the KEY=VALUE words of a command line, over those in a file."""
    settings = {}
    for key, equals, text in (word.partition("=") for word in words):
        if not equals:
            raise GradingError(f"--config takes KEY=VALUE, and {key!r} has no value.")
        try:
            settings[key] = yaml.safe_load(text)
        except yaml.YAMLError:
            settings[key] = text
    return merged(read_settings(file) if file else {}, as_typed(settings, words))


def merged(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return the base with the overrides laid over it. A model may be given by its name alone."""
    values = dict(base)
    for name, value in overrides.items():
        old = base.get(name)
        if (
            isinstance(old, Mapping)
            and "model" in old
            and "url" not in old
            and not isinstance(value, Mapping)
            and value not in (None, *_NULLS)
        ):
            value = {"model": value}
        # The two ways to name a GPU exclude each other, so one replaces the other.
        if isinstance(old, Mapping) and isinstance(value, Mapping) and name != "gpu":
            value = merged(old, value)
        # Snakemake hands nested values over as strings.
        values[name] = None if value in _NULLS and not name.endswith("prompt") else value
    return values


def without_replaced_models(contract: Mapping[str, Any], given: Any) -> dict[str, Any]:
    """Return the contract without the settings of each model in whose place another is given."""
    asked = merged(contract, given) if isinstance(given, Mapping) else contract
    return {
        name: value
        for name, value in contract.items()
        if not (isinstance(value, Mapping) and "model" in value)
        or (asked[name] or {}).get("model") == value["model"]
    }


def _explain(problem: Mapping[str, Any], section: str) -> str:
    name = ".".join(str(part) for part in (section, *problem["loc"]) if part != "")
    if problem["type"] == "unexpected_keyword_argument":
        return f"{name}: there is no such setting"
    given = "" if name == "secret" else f" (got {problem['input']!r:.80})"
    return f"{name}: {problem['msg'].removeprefix('Value error, ')}{given}"
