"""Alternating rounds of the starter and the candidate, each a whole process on a frozen index."""

from functools import partial

from searchgrade.sandbox.host import timing_lock
from searchgrade.tasks.batch import (
    Batch,
    alternating,
    read_into_page_cache,
    regenerated_baseline,
    replay_call,
)
from searchgrade.tasks.bench import Bench, Contestant
from searchgrade.tasks.build import baseline
from searchgrade.tasks.output import Contract, Ties
from searchgrade.tasks.record import Record

CONTRACT = Contract(fewest=0, most=100, ties=Ties.ASCENDING_ID, tie_tolerance=1e-12)


def _batch(bench: Bench, record: Record) -> Batch:
    return Batch(bench, record, CONTRACT, ["--index-dir", bench.index_dir])


def measure(bench: Bench, candidate: Contestant, record: Record) -> None:
    starter, batch = baseline(bench), _batch(bench, record)
    with timing_lock():
        read_into_page_cache([contestant.index for contestant in (starter, candidate) if contestant.index])
        for number, contestant in alternating(starter, candidate, bench.options().rounds):
            batch.run(contestant, number)


replay = partial(replay_call, _batch)
regenerate = partial(regenerated_baseline, _batch)
