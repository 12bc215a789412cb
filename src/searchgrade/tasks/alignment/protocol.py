"""The ridge baseline once for its accuracy, then alternating pairs of the teacher and the candidate."""

import dataclasses
from functools import partial
from pathlib import Path
from typing import Any

from searchgrade.datasets.request import Origin, Request
from searchgrade.errors import Reason, Rejection
from searchgrade.submissions import bundled
from searchgrade.tasks import DATA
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

CONTRACT = Contract(fewest=1, most=1, ties=Ties.CORPUS_ORDER)
PUBLISHED_PUBLIC_ACCURACY = 0.54
UNTIMED = 0
"""The round of calls whose time does not count."""


def _batch(bench: Bench, record: Record) -> Batch:
    return Batch(bench, record, CONTRACT, ["--doc-vectors", f"{DATA}/doc.npy", "--top-k", "1"])


def measure(bench: Bench, candidate: Contestant, record: Record) -> None:
    ridge, batch, rounds = baseline(bench), _batch(bench, record), bench.options().rounds
    teacher = Contestant("teacher", record.folder / "teacher", model="teacher")
    bundled("alignment", "teacher").copy_to(teacher.app)
    outputs = set()

    def run(number: int) -> None:
        if number == 1:
            models = bench.dataset.models.values()
            weights = [Path(path) for files in models for path in files.values()]
            read_into_page_cache([*candidate.folders, *weights])
            batch.run(ridge, UNTIMED)
        turns = [(contestant, number) for contestant in in_turn(teacher, candidate, number)]
        # One round alone would never show whether two runs agree.
        for contestant, counts_in in turns + ([(candidate, UNTIMED)] if rounds == 1 else []):
            output = batch.run(contestant, counts_in)
            if contestant is candidate:
                outputs.add(output)
            if len(outputs) > 1:
                fault = Rejection(Reason.NONDETERMINISTIC, "The outputs of two fresh runs differ.")
                record.blame(record.calls[-1], fault)
                raise fault

    time_rounds(bench, record, range(1, rounds + 1), run)


replay = partial(replay_call, _batch)


def regenerate(bench: Bench, folder: Path) -> dict[str, Any]:
    """On the official data this uses the public split, whose A0 the benchmark publishes."""
    if bench.request.origin is not Origin.OFFICIAL:
        return regenerated_baseline(_batch, bench, folder)
    from searchgrade.datasets.verify import verify

    request = Request("alignment", dataclasses.replace(bench.settings, hidden=None))
    found = regenerated_baseline(
        _batch, dataclasses.replace(bench, request=request, dataset=verify(request)), folder
    )
    agrees = abs(found["accuracy"] - PUBLISHED_PUBLIC_ACCURACY) < 1e-9
    return found | {"published_public_accuracy": PUBLISHED_PUBLIC_ACCURACY, "agrees_with_published": agrees}
