"""A result's place on a leaderboard, and the facts that explain its score."""

import statistics
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from searchgrade.harness.scoring import CANDIDATE, p95
from searchgrade.report import uncertainty
from searchgrade.results.figures import label, shown
from searchgrade.results.stored import StoredResult


@dataclass(frozen=True)
class Standing:
    result: StoredResult
    rank: int | None
    interval: tuple[float, float] | None
    tied_with: list[tuple[int, str]]
    """The rank and name of each result that this one cannot be told from."""

    @property
    def tied_ranks(self) -> str:
        ranks = sorted({rank for rank, _ in self.tied_with})
        return f"{len(ranks)} from {ranks[0]} to {ranks[-1]}" if ranks[8:] else ", ".join(map(str, ranks))

    @property
    def failed_call_count(self) -> int:
        return sum(bool(call["reason"]) for call in (*self.result.builds, *self.result.calls))

    @property
    def accuracy_interval(self) -> tuple[float, float] | None:
        details = self.result.details
        accuracy = details["metrics"].get("accuracy")
        return None if accuracy is None else uncertainty.wilson(accuracy, details["dataset"]["queries"])

    @property
    def budgets(self) -> list[tuple[str, str, float, float]]:
        """Return each limit as (what, its unit, how much was used, how much is allowed)."""
        details, settings = self.result.details, self.result.details["settings"]
        build = next((one for one in self.result.builds if one["role"] == CANDIDATE), {})
        slowest = max(
            (call["seconds"] for call in self.result.calls if call["role"] == CANDIDATE), default=None
        )
        memory = {
            stage: (limits or settings).get("memory_bytes", settings["memory_bytes"])
            for stage, limits in details["limits"].items()
        }
        rows = [
            ("Time of the build", "seconds", build.get("seconds"), settings["build_timeout_seconds"]),
            ("Time of the slowest call", "seconds", slowest, settings["timeout_seconds"]),
            ("Memory in the build", "bytes", build.get("peak_memory_bytes"), memory["build"]),
            ("Memory in the queries", "bytes", details["metrics"].get("peak_memory_bytes"), memory["run"]),
            ("Index", "bytes", details["metrics"].get("index_bytes"), settings["index_bytes"]),
        ]
        return [(what, unit, used, allowed) for what, unit, used, allowed in rows if used is not None]

    @property
    def rounds(self) -> dict[str, dict[int, str]]:
        """Return the figures of each round as text, by their label and the round."""
        result, figures = self.result, defaultdict[str, dict[int, str]](dict)

        def add(role: str, name: str, number: int, value: float) -> None:
            title = label(result.task, name)
            figures[title if role == CANDIDATE else f"{title} of the {role}"][number] = shown(name, value)

        seconds = defaultdict(list)
        for call in result.calls:
            seconds[call["role"], call["round"]].append(call["seconds"])
        for (role, number), durations in seconds.items():
            if result.has_a_call_for_each_query:
                add(role, "cold_start_seconds", number, durations[0])
                add(role, "median_seconds", number, statistics.median(durations))
                add(role, "p95_seconds", number, float(p95(durations, result.options.timeout_seconds)))
            elif number:
                add(role, "seconds", number, durations[0])
        for mean in result.means:
            if mean["round"] and mean["role"] == CANDIDATE and mean["name"] in result.task.measures:
                add(CANDIDATE, mean["name"], mean["round"], mean["value"])
        for number, reward in zip(result.rounds, uncertainty.rewards_by_round(result), strict=False):
            add(CANDIDATE, "reward_of_this_round", number, reward)
        return figures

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
