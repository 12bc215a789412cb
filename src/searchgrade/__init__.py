"""Grades retrieval systems under limits that the Linux kernel enforces."""
