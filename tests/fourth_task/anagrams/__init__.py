"""A whole task in a package of its own: find the word whose letters a query has in another order."""

import random
import string
from pathlib import Path
from typing import Annotated

from pydantic.dataclasses import dataclass

from searchgrade.data.request import Request
from searchgrade.data.source import CheckedCorpus, DataFolders, DataSource, Split, among_by
from searchgrade.errors import GradingError, Reason
from searchgrade.formats.jsonl import Records
from searchgrade.formats.labels import ground_truth, labels_of
from searchgrade.formats.writers import write_jsonl
from searchgrade.harness.batch import BatchProtocol
from searchgrade.harness.output import Contract, Ties
from searchgrade.harness.scoring import CANDIDATE, Gate, Measured, Score, gated
from searchgrade.settings.task import STRICT, BatchSettings, Count, Stage
from searchgrade.store.private import Key
from searchgrade.tasks import Task


@dataclass(frozen=True, config=STRICT)
class AnagramSettings(BatchSettings):
    words: Annotated[Count, Stage.DATA]
    max_runtime_ratio: Annotated[float, Stage.SCORE]


def generate(request: Request[AnagramSettings]) -> DataFolders:
    options, chance = request.options, random.Random(request.settings.seed)
    words = ["".join(chance.sample(string.ascii_lowercase, 12)) for _ in range(options.words)]

    def write_split(folder: Path, count: int, key: Key) -> None:
        draw = random.Random(key.number("queries"))
        chosen = {key.hex(word)[:16]: word for word in draw.sample(words, count)}
        write_jsonl(
            folder / "queries.jsonl",
            ({"query_id": name, "text": "".join(draw.sample(word, 12))} for name, word in chosen.items()),
        )
        write_jsonl(
            folder / "ground_truth.jsonl",
            ({"query_id": name, "relevant_doc_ids": [word]} for name, word in chosen.items()),
        )

    def write_public(folder: Path) -> None:
        write_jsonl(folder / "corpus.jsonl", ({"doc_id": word} for word in words))
        write_split(folder / "validation", options.public_queries, request.public_key)

    recipe = (options.of_stage(Stage.DATA), request.settings.seed, request.data_code)
    corpus = request.derived("words", recipe, write_public)
    hidden = request.hidden_split(recipe, lambda folder, key: write_split(folder, options.queries, key))
    return DataFolders(corpus, corpus / "validation", hidden)


def import_beir(request: Request[AnagramSettings], folder: Path) -> DataFolders:
    raise GradingError("A BEIR folder holds no anagrams.")


def check(request: Request[AnagramSettings], folders: DataFolders, spare: Path) -> CheckedCorpus:
    def read_split(folder: Path, spare: Path) -> Split:
        queries = {
            name: {"text": record["text"]}
            for name, record in Records(folder / "queries.jsonl", ("query_id",))
        }
        return Split(queries, labels_of(ground_truth(folder / "ground_truth.jsonl")), {})

    corpus = Records(folders.corpus / "corpus.jsonl", ("doc_id",))
    return CheckedCorpus(corpus.read_ids(), {"corpus.jsonl": corpus.path}, read_split, among_by(str))


def score(measured: Measured, options: AnagramSettings) -> Score:
    seconds, scan_seconds = measured.median_seconds(CANDIDATE), measured.median_seconds("scan")
    if seconds is None or scan_seconds is None:
        return Score()
    accuracy, ratio = min(measured.by_round(CANDIDATE, "accuracy").values()), seconds / scan_seconds
    gates = [Gate("runtime_ratio", ratio, "<=", options.max_runtime_ratio, Reason.RUNTIME_GATE)]
    return Score(gated(accuracy, gates), {"accuracy": accuracy, "runtime_ratio": ratio}, gates)


PROTOCOL = BatchProtocol[AnagramSettings](Contract(fewest=0, most=1, ties=Ties.CORPUS_ORDER), arguments=())
TASK = Task[AnagramSettings](
    name="anagrams",
    package=Path(__file__).parent,
    settings=AnagramSettings,
    data=DataSource(generate, import_beir, check),
    protocol=PROTOCOL,
    score=score,
    measures={"accuracy": "Success@1"},
    headline=("accuracy", "runtime_ratio"),
    rules="It must search the corpus.",
    submissions=Path(__file__).with_name("submissions"),
    bundled=("scan", "tuned"),
    calibration=PROTOCOL.regenerate_baseline,
    build_arguments=(),
    build_is_optional=True,
    baseline="scan",
    references=("scan",),
)
