"""The sparse task: beat an unpruned inverted index."""

from pathlib import Path

from searchgrade.harness.briefing import Briefing
from searchgrade.harness.prepared_task import DATA
from searchgrade.harness.task import Task
from searchgrade.store import bundle
from searchgrade.tasks.sparse import score
from searchgrade.tasks.sparse.data import prepare
from searchgrade.tasks.sparse.protocol import PROTOCOL
from searchgrade.tasks.sparse.settings import SparseSettings

TASK = Task[SparseSettings](
    name="sparse",
    package=Path(__file__).parent,
    settings=SparseSettings,
    data=prepare.DATA,
    protocol=PROTOCOL,
    score=score.score,
    measures={"ndcg_at_10": "nDCG@10", "recall_at_100": "R@100"},
    headline=("ndcg_at_10", "speedup"),
    rules="It must be Python source in one process with one thread, behind a thin shell launcher at most. "
    "Installed packages such as NumPy are allowed. It may not compile code or load machine code of its own.",
    submissions=bundle.SUBMISSIONS / "sparse",
    bundled=("starter", "tuned"),
    calibration=PROTOCOL.regenerate_baseline,
    build_arguments=("--corpus", f"{DATA}/corpus.jsonl"),
    python_only=True,
    baseline="starter",
    references=("starter",),
    overlap_with="starter",
    score_resamples=score.score_resamples,
    fitted_settings=score.fitted_thresholds,
    speed_marks={"Credit starts": "zero_credit_speedup", "Full credit": "full_credit_speedup"},
    labels=score.LABELS
    | {
        f"starter_{name}": f"{label} of the starter"
        for name, label in (score.LABELS | {"seconds": "Time"}).items()
    },
    briefing=Briefing(
        advice={
            "quality": "Prune less, and score the best candidates with all of the query's terms.",
            "speed": "Read fewer postings of common terms, map the index in place of loading it, and keep "
            "loops out of Python.",
        },
        least_quality=lambda options: {
            "ndcg_at_10": options.min_ndcg_at_10,
            "recall_at_100": options.min_recall_at_100,
        },
    ),
    rule_names={"baseline": "build_starter", "rounds": "time_against_starter"},
)
