"""The alignment task: a small query encoder against a frozen index."""

from pathlib import Path

from searchgrade.data.request import Origin, Request
from searchgrade.harness.briefing import Briefing
from searchgrade.harness.prepared_task import DATA
from searchgrade.harness.task import Task
from searchgrade.store import bundle
from searchgrade.tasks.alignment import protocol, score
from searchgrade.tasks.alignment.data import prepare
from searchgrade.tasks.alignment.settings import AlignmentSettings


def _extras(request: Request[AlignmentSettings]) -> list[str]:
    """Return the extras that a grading needs. The official models are known, so they need no check."""
    if request.settings.python and request.origin is Origin.OFFICIAL:
        return []
    return ["alignment"] if protocol.teacher_name(request) == "teacher" else ["alignment", "official"]


TASK = Task[AlignmentSettings](
    name="alignment",
    package=Path(__file__).parent,
    settings=AlignmentSettings,
    data=prepare.DATA,
    protocol=protocol.PROTOCOL,
    score=score.score,
    measures={"accuracy": "Success@1"},
    headline=("accuracy", "runtime_ratio"),
    rules="The given backbone, or a model tuned from it, must encode each query and affect the ranking. The "
    "given document vectors must be searched as they are, and a re-encoded corpus may not take their place. "
    "Lexical features, and training on the corpus and the public split, are allowed. The teacher is not.",
    submissions=bundle.SUBMISSIONS / "alignment",
    bundled=("ridge", "teacher", "tuned"),
    calibration=protocol.regenerate_ridge,
    build_arguments=("--doc-vectors", f"{DATA}/doc.npy", "--corpus", f"{DATA}/corpus.jsonl"),
    app="/app/submission",
    build_is_optional=True,
    baseline="ridge",
    references=("ridge", "teacher", "official-teacher"),
    model="backbone",
    bundled_models={"teacher": "teacher"},
    extras=_extras,
    score_resamples=score.score_resamples,
    labels={
        "accuracy": "Accuracy@1",
        "baseline_accuracy": "Accuracy@1 of the baseline",
        "teacher_accuracy": "Accuracy@1 of the teacher",
        "runtime_ratio": "Share of the teacher's time",
        "teacher_seconds": "Time of the teacher",
    },
    briefing=Briefing(
        advice={
            "quality": "Train on the corpus and the public queries, or add lexical features.",
            "speed": "Imports and loading the model count. Convert the backbone in the build to a form that "
            "starts faster.",
        },
        must_repeat=True,
    ),
    rule_names={"baseline": "fit_ridge_baseline", "rounds": "time_against_teacher"},
)
