"""Limits, namespaces and the clock. Nothing here knows of retrieval."""
