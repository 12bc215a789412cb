"""How deep to search, as the build chose it, and which query gets how much."""

import json
from collections.abc import Sequence

import numpy as np
from index import SCORE_UNIT, Index
from sweeping import Sweep
from texts import Texts

# Any tilt gives a true Chernoff bound. On generated data, those from 0.4 to 0.6 order queries equally well.
_TILT = 0.6


class Confidence:
    """Two signs, from each query's best scores so far, that the rest of the corpus has nothing to add.

    The *rarity* is minus the log of a bound on the chance that a document of unrelated terms reaches the
    tenth score. The *lead* is the best score over the tenth: a low one suggests that the best is missing.
    """

    def __init__(self, index: Index, queries: Texts, scores: np.ndarray) -> None:
        shares, idf = index.df[queries.terms] / index.documents, index.idf[queries.terms]
        by_chance = queries.totals(np.log1p(shares * np.expm1(_TILT * idf)))
        self.rarities = _TILT * scores[:, 9] / SCORE_UNIT - by_chance
        self.leads = scores[:, 0] / np.maximum(1, scores[:, 9])
        self.short = scores[:, -1] == 0


class Depth:
    """A query probes the clusters within `spread`, or none. It then takes one of the `sweeps`, or none.

    The sweeps go from deep to light, and each serves the queries up to its entry in `rarities`. The last
    also serves those whose lead is `lead` or less. Without any sweeps, the search is exact.
    """

    def __init__(
        self,
        sweeps: Sequence[Sweep] = (),
        spread: float | None = None,
        rarities: Sequence[float] = (),
        lead: float = 0,
    ) -> None:
        self.sweeps, self.spread, self.rarities, self.lead = sweeps, spread, rarities, lead

    def assign(self, confidence: Confidence) -> np.ndarray:
        """The number of each query's sweep. One past the last means none."""
        numbers = np.searchsorted(self.rarities, confidence.rarities)
        doubtful = (confidence.leads <= self.lead) | confidence.short
        return np.where(doubtful, np.minimum(numbers, len(self.sweeps) - 1), numbers)

    def to_json(self) -> str:
        return json.dumps(vars(self), default=vars)


def read_depth(folder: str) -> Depth:
    with open(f"{folder}/depth.json", "rb") as file:
        fields = json.load(file)
    return Depth([Sweep(**sweep) for sweep in fields.pop("sweeps")], **fields)
