"""Pruned search in three stages, each dearer per document and applied to fewer.

1. Sort the postings of a query's rarest terms, and keep the documents that occur twice or more.
2. Estimate their scores from that count and from their signatures, which tell of the commonest terms.
3. Score the best of those exactly, from the documents' own terms.

NumPy's cost per call matters as much as its cost per element here, so whatever can be done for all
queries at once is kept out of the loops.
"""

from itertools import chain

import numpy as np
from index import LINE_TERMS, SIGNATURE_WORDS, Index, ranges

RESULTS = 100
# Scores are whole multiples of 1 / SCORE_UNIT, because no IDF is below 0.5 and each is a float32.
SCORE_UNIT = 2**24
# A budget that stands for reading every posting.
EXACT = 0

# Stages 2 and 3 grow with the budget so that neither outweighs stage 1.
_POSTINGS_PER_CANDIDATE = 20
_POSTINGS_PER_FINALIST = 450


class Ranking:
    """Each query's rows and scores, best first. Unused places have the score 0."""

    def __init__(self, queries: int) -> None:
        self.rows = np.zeros((queries, RESULTS), np.int64)
        self.scores = np.zeros((queries, RESULTS), np.int64)

    def replace(self, places: np.ndarray, other: "Ranking") -> None:
        self.rows[places], self.scores[places] = other.rows, other.scores

    def lead(self) -> np.ndarray:
        """How far the first score stands above the tenth, as a ratio."""
        return self.scores[:, 0] / np.maximum(self.scores[:, 9], 1)


def search(
    index: Index, queries: list[list[int]], budget: int, deep_budget: int, clear_lead: float
) -> Ranking:
    """Searches within `budget` postings a query, and again within `deep_budget` where no document leads."""
    ranking = rank(index, queries, budget)
    if budget != EXACT:
        unclear = np.flatnonzero(ranking.lead() < clear_lead)
        ranking.replace(unclear, rank(index, [queries[place] for place in unclear], deep_budget))
    return ranking


def rank(index: Index, queries: list[list[int]], budget: int) -> Ranking:
    """Queries are distinct term numbers, rarest first. Those that pruning cannot serve are searched exactly."""
    ranking = Ranking(len(queries))
    if budget != EXACT and queries:
        batch = _Batch(index, queries, budget)
        _rescore(index, batch, _finalists(index, batch), ranking)
    for place in np.flatnonzero(ranking.scores[:, -1] == 0):
        rows, scores = _exact(index, queries[place])
        ranking.rows[place, : len(rows)], ranking.scores[place, : len(rows)] = rows, scores
    return ranking


class _Batch:
    """What the stages need to know of the queries' terms."""

    def __init__(self, index: Index, queries: list[list[int]], budget: int) -> None:
        self.candidates = max(2 * RESULTS, budget // _POSTINGS_PER_CANDIDATE)
        self.finalists = max(RESULTS, budget // _POSTINGS_PER_FINALIST)
        self.budget = budget
        lengths = np.fromiter(map(len, queries), np.int64)
        self.terms = np.fromiter(chain.from_iterable(queries), np.int64)
        self.bounds = np.concatenate([[0], np.cumsum(lengths)])
        owners = np.repeat(np.arange(len(queries)), lengths)

        df = index.df[self.terms]
        spent = np.concatenate([[0], np.cumsum(df)])
        read = spent[1:] - spent[self.bounds[owners]] <= budget
        self.read_bounds = np.searchsorted(owners[read], np.arange(len(queries) + 1))
        self.read_starts = index.starts[self.terms[read]]
        self.read_ends = self.read_starts + df[read]
        idf_read = np.bincount(owners[read], index.idf[self.terms[read]], len(queries))
        self.hit_weights = (idf_read / np.maximum(1, np.diff(self.read_bounds))).astype(np.float32)

        signed = ~read & (self.terms < 64 * SIGNATURE_WORDS)
        owners, terms = owners[signed], self.terms[signed]
        bits = np.zeros((len(queries), 64 * SIGNATURE_WORDS), bool)
        bits[owners, terms] = True
        self.signatures = np.packbits(bits, axis=1, bitorder="little").view(np.uint64)
        # Terms that share a word are about equally common, so one weight serves for all its bits.
        idf = np.bincount(owners * SIGNATURE_WORDS + terms // 64, index.idf[terms], self.signatures.size)
        counts = np.maximum(1, np.bitwise_count(self.signatures))
        self.word_weights = (idf.reshape(counts.shape) / counts).astype(np.float32)


def _finalists(index: Index, batch: _Batch) -> np.ndarray:
    """Stages 1 and 2: the rows to score for each query, or only -1 if it has too few candidates."""
    finalists = np.full((len(batch.signatures), batch.finalists), -1)
    postings, signatures = index.postings, index.signatures
    slices = list(map(slice, batch.read_starts.tolist(), batch.read_ends.tolist()))
    bounds = batch.read_bounds.tolist()
    for place in range(len(finalists)):
        lists = slices[bounds[place] : bounds[place + 1]]
        if len(lists) < 2:
            continue
        seen = np.concatenate([postings[part] for part in lists])
        seen.sort()
        repeats = seen.take((seen[1:] == seen[:-1]).nonzero()[0])
        edges = np.ones(len(repeats) + 1, bool)
        np.not_equal(repeats[1:], repeats[:-1], out=edges[1:-1])
        firsts = edges.nonzero()[0]
        if len(firsts) <= RESULTS:
            continue
        rows = repeats.take(firsts[:-1])
        estimates = (firsts[1:] - firsts[:-1]).astype(np.float32)
        estimates *= batch.hit_weights[place]
        shared = signatures.take(rows, axis=0)
        shared &= batch.signatures[place]
        estimates += np.bitwise_count(shared).astype(np.float32) @ batch.word_weights[place]
        if len(rows) > batch.finalists:
            rows = rows.take(estimates.argpartition(-batch.finalists)[-batch.finalists :])
        finalists[place, : len(rows)] = rows
    return finalists


def _rescore(index: Index, batch: _Batch, finalists: np.ndarray, ranking: Ranking) -> None:
    """Stage 3."""
    finalists.sort(axis=1)
    present = finalists >= 0
    rows = finalists[present]
    if not len(rows):
        return
    first_lines = index.first_line[rows].astype(np.int64)
    counts = index.first_line[rows + 1] - first_lines
    lines = ranges(first_lines, counts)
    line_bounds = np.concatenate([[0], np.cumsum(counts)])
    query_bounds = line_bounds[np.concatenate([[0], np.cumsum(present.sum(axis=1))])].tolist()
    term_bounds = batch.bounds.tolist()

    weights, ones, sums = np.zeros(len(index.df) + 1), np.ones(LINE_TERMS), np.empty(len(lines))
    idf = index.idf[batch.terms]
    for place in range(len(finalists)):
        own = slice(query_bounds[place], query_bounds[place + 1])
        span = slice(term_bounds[place], term_bounds[place + 1])
        terms = batch.terms[span]
        weights[terms] = idf[span]
        weights.take(index.lines.take(lines[own], axis=0)).dot(ones, out=sums[own])
        weights[terms] = 0

    # One integer holds both the score and the place among the sorted rows, which settles ties by id.
    width = finalists.shape[1]
    shift = width.bit_length()
    keys = np.zeros(finalists.shape, np.int64)
    keys[present] = np.add.reduceat(sums, line_bounds[:-1]) * -SCORE_UNIT
    keys = np.sort(keys << shift | np.arange(width), axis=1)[:, :RESULTS]
    ranking.scores = -(keys >> shift)
    ranking.rows = np.take_along_axis(finalists, keys & (1 << shift) - 1, axis=1)


def _exact(index: Index, terms: list[int]) -> tuple[np.ndarray, np.ndarray]:
    scores = np.zeros(index.documents)
    for term in terms:
        start = index.starts[term]
        np.add.at(scores, index.postings[start : start + index.df[term]], index.idf[term])
    # A sample's 100th score is a cheap lower bound on the true one.
    sample = scores[:: max(1, int((len(scores) / RESULTS) ** 0.5))]
    floor = np.sort(sample)[-RESULTS] if len(sample) >= RESULTS else 0
    rows = np.flatnonzero(scores >= max(floor, 1 / SCORE_UNIT))
    rows = rows[np.argsort(-scores[rows], kind="stable")[:RESULTS]]
    return rows, (scores[rows] * SCORE_UNIT).astype(np.int64)
