"""Alternating rounds of the starter and the candidate, each a whole process on a frozen index."""

from functools import partial

from searchgrade.tasks.batch import (
    Batch,
    in_turn,
    read_into_page_cache,
    regenerated_baseline,
    replay_call,
)
from searchgrade.tasks.bench import Bench, Contestant
from searchgrade.tasks.build import baseline
from searchgrade.tasks.output import Contract, Ties
from searchgrade.tasks.record import Record
from searchgrade.tasks.retiming import time_rounds

CONTRACT = Contract(fewest=0, most=100, ties=Ties.ASCENDING_ID, tie_tolerance=1e-12)


def _batch(bench: Bench, record: Record) -> Batch:
    return Batch(bench, record, CONTRACT, ["--index-dir", bench.index_dir])


def measure(bench: Bench, candidate: Contestant, record: Record) -> None:
    starter, batch = baseline(bench), _batch(bench, record)

    def run(number: int) -> None:
        if number == 1:
            read_into_page_cache([*candidate.folders, *starter.folders])
        for contestant in in_turn(starter, candidate, number):
            batch.run(contestant, number)

    time_rounds(bench, record, range(1, bench.options().rounds + 1), run)


replay = partial(replay_call, _batch)
regenerate = partial(regenerated_baseline, _batch)
