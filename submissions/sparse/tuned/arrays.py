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


class Runs:
    """Long runs of `values`. Joining them as bytes costs a fraction of what `np.concatenate` does."""

    def __init__(self, values: np.ndarray, starts: np.ndarray, counts: np.ndarray) -> None:
        self.dtype, view = values.dtype, values.data
        spans = zip(starts.tolist(), (starts + counts).tolist(), strict=True)
        self.parts = [view[start:end] for start, end in spans]

    def joined(self, which: slice) -> np.ndarray:
        return np.frombuffer(b"".join(self.parts[which]), self.dtype).astype(np.intp)
