"""Showing results. All of it is read from the published files, and nothing is measured."""
