"""The dense task: search a collection far larger than memory."""

from pathlib import Path

from searchgrade.harness.briefing import Briefing
from searchgrade.harness.prepared_task import DATA
from searchgrade.harness.task import Task
from searchgrade.store import bundle
from searchgrade.tasks.dense import protocol, score
from searchgrade.tasks.dense.data import prepare
from searchgrade.tasks.dense.settings import DenseSettings

TASK = Task[DenseSettings](
    name="dense",
    package=Path(__file__).parent,
    settings=DenseSettings,
    data=prepare.DATA,
    protocol=protocol.PROTOCOL,
    score=score.score,
    measures={"accuracy": "Success@3"},
    headline=("accuracy", "p95_seconds"),
    rules="It must search the given vectors for each query. It may keep a service running between calls, "
    "compile programs, and read the corpus at query time.",
    submissions=bundle.SUBMISSIONS / "dense",
    bundled=("exact", "faiss-stock", "tuned"),
    calibration=protocol.search_exactly,
    build_arguments=(
        *("--vectors", f"{DATA}/vectors.f32", "--metadata", f"{DATA}/metadata.jsonl"),
        *("--config", f"{DATA}/vector_config.json"),
    ),
    extras=prepare.extras,
    score_resamples=score.score_resamples,
    time_marks={"P95 of full credit": "full_credit_p95_seconds"},
    speed_marks={"Full credit": "full_credit_p95_seconds"},
    labels={"accuracy": "Accuracy@3"},
    briefing=Briefing(
        start="exact",
        advice={
            "quality": "A call that fails counts as a miss. Search more candidates, and order the best by "
            "their exact vectors.",
            "speed": "Keep a service running between calls, with a client that starts no Python, and read "
            "fewer rows from the disk.",
        },
        least_quality=lambda options: {"accuracy": options.min_accuracy},
    ),
    rule_names={"rounds": "restart_and_query"},
)
