"""The candidate and any teacher take turns. The ridge baseline runs once, for its accuracy alone."""

import dataclasses
import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from searchgrade.data.request import Origin, Request
from searchgrade.data.verify import verify
from searchgrade.errors import Reason, Rejection
from searchgrade.harness.batch import BatchProtocol, read_into_page_cache
from searchgrade.harness.call_log import CallLog
from searchgrade.harness.output import Contract, Ties
from searchgrade.harness.prepared_task import DATA, Contestant, PreparedTask
from searchgrade.harness.protocol import RunRound
from searchgrade.harness.scoring import UNTIMED
from searchgrade.tasks.alignment.settings import AlignmentSettings

CONTRACT = Contract(fewest=1, most=1, ties=Ties.CORPUS_ORDER)
PUBLISHED_PUBLIC_ACCURACY = 0.54
_ROUNDING_ACCURACY = 0.02
"""In bfloat16 a near tie can turn with the GPU and with the order of the batches."""


def teacher_name(request: Request[AlignmentSettings]) -> str:
    """Return the time reference. The benchmark's serves its own data, and only a model like its own."""
    teacher = request.options.teacher
    is_benchmarks = request.origin is Origin.OFFICIAL and teacher and teacher.pooling == "last"
    return "official-teacher" if is_benchmarks else "teacher"


class _AgainstTheTeacher(BatchProtocol[AlignmentSettings]):
    def rounds(
        self,
        prepared: PreparedTask[AlignmentSettings],
        candidate: Contestant,
        baseline: Contestant | None,
        earlier: Sequence[CallLog],
    ) -> RunRound:
        assert baseline
        outputs = {log.header["output"] for log in earlier if "output" in log.header}
        weights = [Path(path) for files in prepared.dataset.models.values() for path in files.values()]

        def run_candidate(number: int, log: CallLog) -> None:
            output = self.call(prepared, candidate, log, number) or b""
            log.header["output"] = hashlib.sha256(output).hexdigest()
            outputs.add(log.header["output"])
            if len(outputs) > 1:
                fault = Rejection(Reason.NONDETERMINISTIC, "The outputs of two fresh runs differ.")
                log.blame(log.calls[-1], fault)
                raise fault

        def run(number: int, log: CallLog) -> None:
            read_into_page_cache([*candidate.folders, *weights])
            turns = [candidate]
            if prepared.options.teacher:
                teacher = Contestant("teacher", log.folder / "teacher", bundled_name="teacher")
                prepared.task.submission(teacher_name(prepared.request)).copy_to(teacher.app)
                turns = self.in_turn(prepared, candidate, teacher, range(number, number + 1))
            for contestant in turns:
                if contestant is not candidate:
                    self.call(prepared, contestant, log, number)
                    continue
                run_candidate(number, log)
                if prepared.options.rounds == 1:  # which would never show whether two runs agree
                    run_candidate(UNTIMED, log)
                if number == 1:
                    self.call(prepared, baseline, log, UNTIMED)

        return run


PROTOCOL = _AgainstTheTeacher(CONTRACT, ("--doc-vectors", f"{DATA}/doc.npy", "--top-k", "1"))


def regenerate_ridge(prepared: PreparedTask[AlignmentSettings], folder: Path) -> dict[str, Any]:
    """Fit the baseline anew. On the official data it answers the public split, whose A0 is published."""
    if prepared.request.origin is not Origin.OFFICIAL:
        return PROTOCOL.regenerate_baseline(prepared, folder)
    request = prepared.request.with_settings(split="public")
    public = dataclasses.replace(prepared, request=request, dataset=verify(request, prepared.task.data))
    found = PROTOCOL.regenerate_baseline(public, folder)
    agrees = abs(found["accuracy"] - PUBLISHED_PUBLIC_ACCURACY) < _ROUNDING_ACCURACY + 1e-9
    return found | {"published_public_accuracy": PUBLISHED_PUBLIC_ACCURACY, "agrees_with_published": agrees}
