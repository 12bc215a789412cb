"""Ranking submissions by their mean reward over the instances that a list of seeds gave."""

import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from searchgrade.report import uncertainty
from searchgrade.results.stored import StoredResult
from searchgrade.store.digests import digest_of


@dataclass(frozen=True)
class Mean:
    """One submission's results on several instances, in the order of their seeds."""

    results: list[StoredResult]
    samples: np.ndarray
    """The mean reward of each resampling."""

    @property
    def name(self) -> str:
        return self.results[0].name

    @property
    def seeds(self) -> list[int]:
        return [result.details["dataset"]["seed"] for result in self.results]

    @property
    def dataset(self) -> str:
        name = self.results[0].details["dataset"]["instance_of"]
        return f"{name}, mean of seeds {', '.join(map(str, self.seeds))}"

    @property
    def reward(self) -> float:
        return statistics.fmean(result.details["reward"] for result in self.results)

    @property
    def interval(self) -> tuple[float, float]:
        return uncertainty.interval(self.samples)

    @property
    def order(self) -> tuple[float, float]:
        return -self.reward, -statistics.fmean(result.progress for result in self.results)

    def rank_in(self, board: Sequence[Mean]) -> int:
        return 1 + sum(other.order < self.order for other in board)


def mean_boards(
    groups: Mapping[str, Sequence[tuple[StoredResult, uncertainty.Resampled | None]]],
) -> dict[str, list[Mean]]:
    """Return the means, best first. Those are ranked together that come from the very same groups."""
    instances = defaultdict(list)
    for group, members in groups.items():
        for result, samples in members:
            details, digests = result.details, result.details["digests"]
            if samples is not None and details["dataset"].get("instance_of"):
                entry = details["task"], details["sources"]["dataset"], result.name, digests["submission"]
                conditions = [digests[name] for name in ("secret", "settings", "python", "grader")]
                instances[(*entry, details["dataset"]["split"], *conditions)].append((group, result, samples))
    boards = defaultdict(list)
    for found in instances.values():
        if len(found) > 1:
            found.sort(key=lambda one: one[1].details["dataset"]["seed"])
            own_groups, results, drawn = zip(*found, strict=True)
            boards[digest_of(own_groups)[:8]].append(
                Mean(list(results), np.mean([one.rewards for one in drawn], axis=0))
            )
    return {group: sorted(board, key=lambda mean: mean.order) for group, board in boards.items()}
