"""Chooses the cheapest depth at which pruned search stays close to exact search. It uses no labels."""

from collections.abc import Iterator
from itertools import chain

import numpy as np
from depth import Depth
from index import Index
from queries import from_numbers
from sweeping import Sweep
from texts import Texts
from trials import ProbeTrial, SweepTrial, Truth

# The share of the exact top 10 that other queries should get, and the margin for chance, in standard errors.
_TOP_OVERLAP, _MARGIN = 0.95, 2.5
# At an NDCG@10 of 0.9, about 15% of queries do not have a relevant document first. They are mostly without
# a clear leader, but so are some others, so twice as many count as unclear.
_UNCLEAR_SHARE = 0.3
# The chance that such a query keeps its relevant document, if that lies at rank r with odds of 1 / r. Those
# odds are on the gloomy side, and even so 7% of 15% is no more than the recall gate allows.
_DEEP_OVERLAP = 0.93
# The share of queries that may go without their best document because the probes' results look complete.
_LOST_LEADERS = 0.004
# Invented queries are not the real ones, and a few public queries foretell few hidden ones, of which a
# single miss may break the recall gate.
_INVENTED_OVERLAP, _FEW_SAMPLES_OVERLAP = 0.95, 0.99
_MIN_SAMPLES, _MAX_SAMPLES = 100, 1000

_SPREADS = (0.1, 0.2, 0.35, 0.5)
_WIDENINGS = (2, 3)
# Budgets double in this many steps.
_STEPS = 7
# After the probes come three sweeps, each with twice the budget of the next and for half the queries.
_LADDER = np.array([2, 1, 0])
# The shares of the samples that a threshold may send on to a sweep.
_SHARES = np.arange(20, 0, -1) / 20

# A depth, and its outcome for each sample.
_Option = tuple[Depth, np.ndarray]


def choose_depth(index: Index, public: Texts | None) -> Depth:
    if public is None or len(public) < _MIN_SAMPLES:
        # Too few to tell which queries are easy, so one deep sweep serves them all.
        checks = (_invented(index), _INVENTED_OVERLAP), (public, _FEW_SAMPLES_OVERLAP)
        budgets = [_deep_budget(Truth(index, samples), overlap) for samples, overlap in checks if samples]
        return Depth([Sweep(max(budgets))]) if budgets and all(budgets) else Depth()

    truth = Truth(index, public[:_MAX_SAMPLES])
    trials = [SweepTrial(truth, Sweep(budget)) for budget in _budgets(truth)]
    ladders = (_probes_first(truth, ProbeTrial(truth, spread), trials) for spread in _SPREADS)
    least, best = truth.costs.mean(), Depth()
    for depth, outcomes in chain(_sweep_alone(truth, trials), *ladders):
        if outcomes["cost"].mean() < least:
            least, best = outcomes["cost"].mean(), depth
    return best


def _good_enough(truth: Truth, outcomes: np.ndarray) -> bool:
    top, count = outcomes["top"], len(outcomes)
    # The samples may by luck lack the rare query that finds nothing, so the variance allows for one.
    error = np.sqrt((top.var() + 1 / count) / count)
    unclear = truth.by_rising_lead[: round(count * _UNCLEAR_SHARE)]
    return top.mean() - _MARGIN * error >= _TOP_OVERLAP and outcomes["deep"][unclear].mean() >= _DEEP_OVERLAP


def _sweep_alone(truth: Truth, trials: list[SweepTrial]) -> Iterator[_Option]:
    """For a corpus whose clusters do not help."""
    no_probes = ProbeTrial(truth, None)
    for plain in trials:
        if _good_enough(truth, outcomes := no_probes.followed_by(plain)):
            yield Depth([plain.sweep]), outcomes
            return
        clear_lead = float(np.quantile(plain.leads, _UNCLEAR_SHARE, method="lower"))
        for widening in _WIDENINGS:
            wider = SweepTrial(truth, Sweep(plain.sweep.budget, widening, clear_lead))
            if _good_enough(truth, outcomes := no_probes.followed_by(wider)):
                yield Depth([wider.sweep]), outcomes


def _probes_first(truth: Truth, probes: ProbeTrial, trials: list[SweepTrial]) -> Iterator[_Option]:
    confidence, samples = probes.confidence, np.arange(len(truth.samples))
    # The last line of each table stands for no sweep.
    table = np.array([*map(probes.followed_by, trials), probes.alone()])
    finds_leader = np.array([*(trial.found[:, 0] for trial in trials), np.zeros(len(samples), bool)])
    leads = np.quantile(confidence.leads, _SHARES).tolist()
    for lightest in range(len(trials)):
        steps = np.minimum(lightest + _STEPS * _LADDER, len(trials) - 1)
        sweeps, lines = [trials[step].sweep for step in steps], np.append(steps, -1)
        for share in _SHARES:
            rarities = np.quantile(confidence.rarities, share / 2**_LADDER).tolist()
            # The samples whose leader lies outside the probes, though their rarity raises no doubt. That is
            # too rare an event to trust a count of none, so two more are assumed.
            outside = np.count_nonzero(~probes.found[:, 0] & (confidence.rarities > rarities[-1])) + 2
            for lead in leads:
                depth = Depth(sweeps, probes.spread, rarities, lead)
                outcomes = table[lines[depth.assign(confidence)], samples]
                rescued = finds_leader[lines[depth.assign(probes.leaderless)], samples].mean()
                if outside / len(samples) * (1 - rescued) > _LOST_LEADERS or not _good_enough(
                    truth, outcomes
                ):
                    break
                yield depth, outcomes


def _deep_budget(truth: Truth, overlap: float) -> int:
    """The least that is deep enough, or 0."""
    no_probes = ProbeTrial(truth, None)
    for budget in _budgets(truth):
        if no_probes.followed_by(SweepTrial(truth, Sweep(budget)))["deep"].mean() >= overlap:
            return budget
    return 0


def _budgets(truth: Truth) -> Iterator[int]:
    """Rising budgets, as long as they promise to be clearly faster than exact search."""
    budget = 10_000.0
    while budget < truth.costs.mean() / 4:
        yield round(budget)
        budget *= 2 ** (1 / _STEPS)


def _invented(index: Index) -> Texts:
    """Each takes a fifth of the terms of two documents, so that no document matches it whole."""
    rng = np.random.default_rng(0)
    terms, lengths = [np.empty(0, np.int64)], []
    for pair in rng.integers(max(1, index.documents), size=(2 * _MIN_SAMPLES if index.documents else 0, 2)):
        both = np.concatenate(
            [index.lines[index.first_line[slot] : index.first_line[slot + 1]] for slot in pair]
        )
        both = both[both < len(index.df)]
        terms.append(rng.permutation(both)[: max(2, len(both) // 5)])
        lengths.append(len(terms[-1]))
    return from_numbers(np.concatenate(terms), lengths)
