"""Modules that the grader and bundled submissions both run. They never import searchgrade."""
