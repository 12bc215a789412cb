"""Ragged arrays: runs of different lengths, kept end to end in one array."""

import numpy as np


def ranges(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The concatenation of `arange(start, start + count)` for each pair."""
    places = np.repeat(starts - (np.cumsum(counts) - counts), counts)
    places += np.arange(len(places))
    return places


def bounds(counts: np.ndarray) -> np.ndarray:
    """Where each run of these lengths starts, and then where the last one ends."""
    return np.concatenate([[0], np.cumsum(counts)])
