"""Checks a dataset in the sparse task's layout."""

from collections import Counter
from pathlib import Path

from searchgrade.data.label_checks import counted
from searchgrade.data.request import Request
from searchgrade.data.source import CheckedCorpus, DataFolders, Split, among_by
from searchgrade.formats.jsonl import Record, Records, field, read_json
from searchgrade.formats.labels import QRELS_SUFFIXES, read_qrels, write_qrels
from searchgrade.formats.lines import find, require
from searchgrade.formats.writers import write_json
from searchgrade.tasks.sparse.settings import SparseSettings


def _with_terms(record: Record) -> Record:
    """Return the record in the contract's form.

    Terms are a set of strings, so numbers become strings and repeats go.
    """
    terms = field(record, "terms", list)
    try:
        "".join(terms)  # the quickest way to learn that all are strings
    except TypeError:
        if odd := [term for term in terms if type(term) not in (str, int)]:
            raise ValueError(f"the term {odd[0]!r:.60} is neither a string nor a whole number") from None
        terms = list(map(str, terms))
        record = record | {"terms": terms}
    return record if len(set(terms)) == len(terms) else record | {"terms": list(dict.fromkeys(terms))}


def _stats(corpus: Records, public: Path) -> Record:
    if path := find(public, "stats.json"):
        return read_json(path)
    frequencies: Counter[str] = Counter()
    for _, record in corpus:
        frequencies.update(record["terms"])
    term_stats = [{"term_id": term, "df": df} for term, df in frequencies.items()]
    return {"document_count": len(corpus.ids), "term_stats": term_stats}


def _read_split(folder: Path, spare: Path) -> Split:
    queries = Records(require(folder, "queries.jsonl", "hidden_queries.jsonl"), ("query_id",), _with_terms)
    contents = {name: {"terms": record["terms"]} for name, record in queries}
    labels = read_qrels(require(folder, *(f"qrels{suffix}" for suffix in QRELS_SUFFIXES)))
    write_qrels(spare / "qrels.tsv", labels)
    files = {"queries.jsonl": queries.tidy_file(spare / "queries.jsonl"), "qrels.tsv": spare / "qrels.tsv"}
    return Split(contents, labels, files)


def check(request: Request[SparseSettings], located: DataFolders, spare: Path) -> CheckedCorpus:
    repeating: dict[str, None] = {}

    def document(given: Record) -> Record:
        if len((record := _with_terms(given))["terms"]) < len(given["terms"]):
            repeating[given["doc_id"]] = None
        return record

    corpus = Records(require(located.corpus, "corpus.jsonl"), ("doc_id",), document)
    doc_ids = corpus.read_ids()
    notes = counted(repeating, "Documents that repeat a term, which counts only once")
    write_json(spare / "stats.json", _stats(corpus, located.public))
    files = {
        "corpus.jsonl": corpus.tidy_file(spare / "corpus.jsonl"),
        "validation/stats.json": spare / "stats.json",
    }
    answered = []
    if path := find(located.public, "reference_top100.jsonl"):
        reference = Records(path, ("query_id",))
        answered = reference.read_ids()
        files["validation/reference_top100.jsonl"] = reference.tidy_file(spare / "reference_top100.jsonl")
    among = among_by(lambda content: frozenset(content["terms"]))
    return CheckedCorpus(doc_ids, files, _read_split, among, answered=frozenset(answered), notes=notes)
