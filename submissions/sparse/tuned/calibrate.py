"""Chooses the pruning depth by comparing pruned and exact search on sample queries."""

import numpy as np
from engine import EXACT, rank
from index import Index


def choose_depth(index: Index, queries: list[list[int]]) -> dict[str, float]:
    truth = rank(index, queries, EXACT)
    budget = 10_000
    while queries and budget < index.documents / 4:
        found = (truth.rows[:, :10, None] == rank(index, queries, budget).rows[:, None, :10]).any(axis=2)
        if np.mean(found) >= 0.965:
            return {"budget": budget, "deep_budget": 3 * budget, "clear_lead": 1.3}
        budget = int(budget * 1.1)
    return {"budget": EXACT, "deep_budget": EXACT, "clear_lead": 0}
