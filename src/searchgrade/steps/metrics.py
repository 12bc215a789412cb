"""The step `metrics`: the quality of each query's answer, and its mean for each round."""

from searchgrade.formats import tables
from searchgrade.harness.metrics import metrics_table
from searchgrade.steps import rounds, verify
from searchgrade.steps.step import Job, Step

TABLE = "metrics.parquet"


def _compute_metrics(job: Job) -> None:
    table = metrics_table(job.prepared, rounds.logs_in(job.inputs["rounds"]))
    tables.write_parts(job.folder / TABLE, tables.METRICS, [table])


STEP = Step(
    name="metrics", needs=(verify.STEP, rounds.STEP), files=(TABLE,), key=lambda _: None, run=_compute_metrics
)
