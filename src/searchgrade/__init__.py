"""Grades retrieval systems under limits that the Linux kernel enforces."""

from searchgrade.errors import GradingError
from searchgrade.runner.api import Result, grade

__all__ = ["GradingError", "Result", "grade"]
