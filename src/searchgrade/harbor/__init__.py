"""Grading the trials of Harbor: `harbor run --verifier searchgrade.harbor:Verifier`."""

from typing import Any

VERIFIER = "searchgrade.harbor:Verifier"
GRADING = "searchgrade.json"
"""The file in a Harbor task that says how to grade it. The agent's container never gets it."""


def __getattr__(name: str) -> Any:
    """Import Harbor only for the verifier, so that a task can be written without it."""
    if name != "Verifier":
        raise AttributeError(name)
    from searchgrade.harbor.verifier import Verifier

    return Verifier
