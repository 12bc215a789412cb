"""Verdicts, as a file or a model's reply gives them."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from searchgrade.errors import GradingError
from searchgrade.formats.jsonl import read_json

FORM = '{"verdict": "pass" or "fail", "reason": "..."}'
_MAX_OBJECTS = 200


@dataclass(frozen=True)
class Verdict:
    passed: bool
    reason: str
    judge: str


def _verdict(value: Any, judge: str) -> Verdict | None:
    given, reason = value.get("verdict"), value.get("reason", "")
    word = {1: "pass", 0: "fail"}.get(given) if type(given) is int else str(given).lower()
    if word not in ("pass", "fail") or not isinstance(reason, str):
        return None
    return Verdict(word == "pass", reason[:2000].encode(errors="replace").decode(), judge)


def read_verdict(path: Path, submission_digest: str) -> Verdict:
    value = read_json(path)
    if value.get("submission_digest", submission_digest) != submission_digest:
        raise GradingError(
            f"{path} is the verdict on another version of the submission. Have it judged again."
        )
    if verdict := _verdict(value, f"the file {path.name}"):
        return verdict
    raise GradingError(f"The verdict in {path} is malformed, so there is no measurement. Expected {FORM}.")


def verdict_in_reply(reply: str, judge: str) -> Verdict | None:
    """Return the verdict among a model's thoughts and sentences, or None unless there is just one outcome.

    A model may quote a verdict that the submission planted, so neither the first nor the last can be trusted.
    """
    answer = reply.rpartition("</think>")[2]
    if answer.lstrip().startswith("<think>"):  # it never finished thinking
        return None
    found, end = [], 0
    for opening in list(re.finditer(r'\{\s*"', answer))[:_MAX_OBJECTS]:
        if opening.start() >= end:
            with suppress(ValueError, RecursionError):
                value, end = json.JSONDecoder(strict=False).raw_decode(answer, opening.start())
                found += [verdict] if (verdict := _verdict(value, judge)) else []
    return found[-1] if len({verdict.passed for verdict in found}) == 1 else None
