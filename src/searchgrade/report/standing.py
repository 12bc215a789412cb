"""A result's place on a leaderboard, and the facts that explain its score."""

import statistics
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from searchgrade.harness.scoring import CANDIDATE, p95
from searchgrade.report import uncertainty
from searchgrade.results.stored import StoredResult


@dataclass(frozen=True)
class Standing:
    result: StoredResult
    rank: int | None
    interval: tuple[float, float] | None
    tied_with: list[str]

    @property
    def accuracy_interval(self) -> tuple[float, float] | None:
        details = self.result.details
        accuracy = details["metrics"].get("accuracy")
        return None if accuracy is None else uncertainty.wilson(accuracy, details["dataset"]["queries"])

    @property
    def budgets(self) -> list[tuple[str, int, int]]:
        """Return each budget as (what, bytes used, bytes allowed)."""
        details, builds = self.result.details, self.result.builds
        of_build = next((build["peak_memory_bytes"] for build in builds if build["role"] == CANDIDATE), None)
        memory = {
            stage: (limits or {}).get("memory_bytes", details["settings"]["memory_bytes"])
            for stage, limits in details["limits"].items()
        }
        rows = [
            ("Memory in the build", of_build, memory["build"]),
            ("Memory in the queries", details["metrics"].get("peak_memory_bytes"), memory["run"]),
            ("Index", details["metrics"].get("index_bytes"), details["settings"]["index_bytes"]),
        ]
        return [(what, used, allowed) for what, used, allowed in rows if used is not None]

    @property
    def rounds(self) -> dict[str, list[float | None]]:
        """Return for each figure its value in each round."""
        result, figures = self.result, defaultdict[str, dict[int, float]](dict)
        seconds = defaultdict(list)
        for call in result.calls:
            seconds[call["role"], call["round"]].append(call["seconds"])
        for (role, number), durations in seconds.items():
            if result.has_a_call_for_each_query:
                figures["cold_start_seconds"][number] = durations[0]
                figures["median_seconds"][number] = statistics.median(durations)
                figures["p95_seconds"][number] = float(p95(durations, result.options.timeout_seconds))
            elif number:
                figures[f"{role} seconds"][number] = durations[0]
        for mean in result.means:
            if mean["round"]:
                figures[mean["name"] if mean["role"] == CANDIDATE else f"{mean['role']} {mean['name']}"][
                    mean["round"]
                ] = mean["value"]
        figures["reward of this round alone"] = dict(
            zip(result.rounds, uncertainty.rewards_by_round(result), strict=False)
        )
        return {
            name: [values.get(number) for number in result.rounds]
            for name, values in figures.items()
            if values
        }

    @property
    def lost_queries(self) -> list[dict[str, Any]]:
        """Return the queries that earned nothing on a quality metric, by query and cause, with the rounds."""
        result, quality = self.result, self.result.per_query
        faults = {(call["round"], call["query_id"]): call["message"] for call in result.calls}
        lost = defaultdict(list)
        for column, row in zip(*(quality.values.T == 0).nonzero(), strict=True):
            (role, number, name), query_id = quality.columns[column], quality.query_ids[row]
            was_asked = not result.has_a_call_for_each_query or (number, query_id) in faults
            if role == CANDIDATE and number and name in result.task.measures and was_asked:
                depth = result.task.measures[name].partition("@")[2]
                missed = f"No relevant document in the {f'top {depth}' if depth else 'results'}."
                lost[query_id, faults.get((number, query_id)) or missed].append(number)
        return [
            {"query_id": query_id, "why": why, "rounds": rounds} for (query_id, why), rounds in lost.items()
        ]
