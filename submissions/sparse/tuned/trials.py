"""What each pass finds of the exact results of sample queries, and at what cost.

Costs are counted in postings added, not timed, so that a build is repeatable.
"""

import numpy as np
from depth import Confidence, Depth
from engine import search
from index import RESULTS, Index
from probing import choose_clusters, plan_probes, probe
from sweeping import Sweep, find_finalists, too_few
from texts import Texts

# The cost of a probe's calls, of a document in a sweep's sums, of a candidate, and of a finalist's term.
_PROBE, _SWEPT_DOCUMENT, _CANDIDATE, _FINALIST_TERM = 5000, 1 / 32, 50, 1.2

# What a search achieves for a sample: its share of the exact top 10; its share of the exact ranks 2 to 100,
# weighted by 1 / rank; and its cost.
_OUTCOME = np.dtype([("top", "f8"), ("deep", "f8"), ("cost", "f8")])


class Truth:
    """The samples' exact results."""

    def __init__(self, index: Index, samples: Texts) -> None:
        self.index, self.samples = index, samples
        self.ranking = search(index, samples, Depth())
        self.by_rising_lead = np.argsort(Confidence(index, samples, self.ranking.scores).leads)
        self.costs = samples.totals(index.df[samples.terms]) + index.documents / 2

    def found_in(self, rows: np.ndarray) -> np.ndarray:
        """Whether each place of each sample's results is empty, or among its line of `rows`."""
        found = [np.isin(exact, line) for exact, line in zip(self.ranking.rows, rows, strict=True)]
        return np.array(found) | (self.ranking.scores == 0)


class SweepTrial:
    def __init__(self, truth: Truth, sweep: Sweep) -> None:
        index, self.sweep = truth.index, sweep
        self.leads, self.slots = find_finalists(index, truth.samples, sweep)
        self.found = truth.found_in(np.where(self.slots < 0, -1, index.row_of_slot[self.slots]))
        self.found[too_few(self.slots)] = True
        candidates = sweep.candidates * np.array([sweep.factor(lead) for lead in self.leads])
        self.costs = sweep.budget + index.documents * _SWEPT_DOCUMENT + candidates * _CANDIDATE
        self.costs += truth.costs * too_few(self.slots)


class ProbeTrial:
    def __init__(self, truth: Truth, spread: float | None) -> None:
        index, samples = truth.index, truth.samples
        self.index, self.spread = index, spread
        self.chosen = choose_clusters(index, samples, spread)
        rows, scores = index.split_keys(probe(index, samples, self.chosen))
        self.found = truth.found_in(np.where(scores > 0, rows, -1))
        self.confidence = Confidence(index, samples, scores)
        # As it would be if each sample's best document lay in another cluster.
        self.leaderless = Confidence(
            index, samples, np.where(self.found[:, :1], scores[:, 1:], scores[:, :-1])
        )

        places, clusters = self.chosen.nonzero()
        postings = plan_probes(index, samples[places], clusters)[1].sum()
        self.cost = (postings + (np.diff(index.member_bounds)[clusters] + _PROBE).sum()) / len(samples)

    def alone(self) -> np.ndarray:
        return _outcomes(self.found, self.cost)

    def followed_by(self, sweeps: SweepTrial) -> np.ndarray:
        index = self.index
        probed = np.take_along_axis(self.chosen, index.cluster_of_slot[sweeps.slots], axis=1)
        terms = ((sweeps.slots >= 0) & ~probed).sum(axis=1) * index.lines.size / index.documents
        return _outcomes(self.found | sweeps.found, self.cost + sweeps.costs + terms * _FINALIST_TERM)


def _outcomes(found: np.ndarray, costs: np.ndarray | float) -> np.ndarray:
    outcomes = np.empty(len(found), _OUTCOME)
    outcomes["top"], outcomes["cost"] = found[:, :10].mean(axis=1), costs
    outcomes["deep"] = np.average(found[:, 1:], axis=1, weights=1 / np.arange(2, RESULTS + 1))
    return outcomes
