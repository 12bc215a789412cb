"""The candidate and the starter take turns, each as one whole process on its frozen index."""

from collections.abc import Sequence

from searchgrade.harness.batch import BatchProtocol
from searchgrade.harness.call_log import CallLog
from searchgrade.harness.output import Contract, Ties
from searchgrade.harness.prepared_task import OUTPUT, Contestant, PreparedTask
from searchgrade.harness.protocol import RunRound
from searchgrade.harness.scoring import CANDIDATE, UNTIMED
from searchgrade.sandbox.spec import INBOX
from searchgrade.tasks.sparse.settings import SparseSettings

CONTRACT = Contract(fewest=0, most=100, ties=Ties.ASCENDING_ID, tie_tolerance=1e-12)
NO_SEARCH = "no-search"
"""The role of a program that starts, reads the queries and writes as many results, but searches nothing."""
_NO_SEARCH_CODE = (
    "import json, sys, numpy; output = open(sys.argv[2], 'w'); "
    "[print(json.loads(line)['query_id'], *numpy.arange(int(sys.argv[3])).tolist(), file=output) "
    "for line in open(sys.argv[1])]"
)
_SMALL_SECONDS = 5
"""If the starter takes longer, starting and writing are not what holds a submission back."""


class _AgainstTheStarter(BatchProtocol[SparseSettings]):
    def rounds(
        self,
        prepared: PreparedTask[SparseSettings],
        candidate: Contestant,
        baseline: Contestant | None,
        earlier: Sequence[CallLog],
    ) -> RunRound:
        run_both = super().rounds(prepared, candidate, baseline, earlier)

        def run(number: int, log: CallLog) -> None:
            run_both(number, log)
            seconds = {call["role"]: call["seconds"] for call in log.calls}
            too_slow = prepared.options.zero_credit_speedup * seconds[CANDIDATE]
            if number == 1 and baseline and seconds[baseline.role] <= min(too_slow, _SMALL_SECONDS):
                self._time_without_search(prepared, baseline, log)

        return run

    def _time_without_search(
        self, prepared: PreparedTask[SparseSettings], baseline: Contestant, log: CallLog
    ) -> None:
        """Find whether it is the data that is too small, and not the submission that is too slow."""
        files = self.query_call(prepared, prepared.answer_key.queries, "all").files
        results = str(min(CONTRACT.most, prepared.dataset.documents))
        command = [
            "python",
            "-c",
            _NO_SEARCH_CODE,
            f"{INBOX}/all/queries.jsonl",
            f"{OUTPUT}/nothing",
            results,
        ]
        with self.open_sandbox(prepared, baseline, log, building=False) as sandbox:
            if (call := sandbox.call(command, _SMALL_SECONDS, inbox=("all", files))).succeeded:
                log.add_call(NO_SEARCH, call, role=NO_SEARCH, round=UNTIMED)


PROTOCOL = _AgainstTheStarter(CONTRACT, ("--index-dir", BatchProtocol.index_dir))
