"""Readers and writers of files: lines, JSON Lines, sheets, labels, vectors and Parquet tables."""
