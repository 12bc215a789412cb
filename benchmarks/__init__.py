"""Measurements of the engines and of the grader. `python -m benchmarks --help` lists them."""
